-- Returns the head, the checkpoint's position, the next deadline, the checkpoint if the reader
-- needs it, and log entries.

local after, limit = tonumber(ARGV[2]), tonumber(ARGV[3])

local head, trimmed, saved = state_numbers('head', 'trimmed', 'checkpoint_position')
local reply = {head, saved, redis.call('HGET', STATE, 'due') or 'inf', ''}
if after < trimmed then
  after = saved
  if saved > 0 then
    reply[4] = redis.call('HGET', STATE, 'checkpoint') or error('STREAMEVAL_CORRUPT checkpoint')
  end
end
for position = after + 1, math.min(head, after + limit) do
  local entry = redis.call('HGET', STATE, log_field(position))
  if not entry then break end
  reply[#reply + 1] = entry
end
return reply
