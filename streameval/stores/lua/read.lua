-- Returns the head, the checkpoint's position, the next deadline, the time, the marks before and
-- after the log entries, the checkpoint if the reader needs it, and those entries.

local after, limit, room = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])

local head, trimmed, saved = state_numbers('head', 'trimmed', 'checkpoint_position')
local reply = {head, saved, redis.call('HGET', STATE, 'due') or 'inf', redis.call('TIME'), '', '', ''}
if after < trimmed then
  after = saved
  if saved > 0 then
    reply[7] = redis.call('HGET', STATE, 'checkpoint') or error('STREAMEVAL_CORRUPT checkpoint')
  end
end
local last
for position = after + 1, math.min(head, after + limit) do
  local entry = room > 0 and redis.call('HGET', STATE, log_field(position))
  if not entry then break end
  reply[#reply + 1], last, room = entry, entry, room - #entry
end
reply[5] = mark_at(after)
reply[6] = last and mark_of(last) or reply[5]
return reply
