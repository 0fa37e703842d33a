-- Replaces an older checkpoint, trims the log and forgets old writers.

local checkpoint, position, trim_to = ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
local stale = tonumber(redis.call('TIME')[1]) - tonumber(ARGV[5])

local head, trimmed, saved = state_numbers('head', 'trimmed', 'checkpoint_position')
if position <= saved or position > head then return 0 end

local old_entries, old_writers = {}, {}
for each = trimmed + 1, trim_to do old_entries[#old_entries + 1] = log_field(each) end
local writers = redis.call('HGETALL', WRITERS)
for i = 1, #writers, 2 do
  local _, seen = struct.unpack(WRITER, writers[i + 1])
  if seen < stale then old_writers[#old_writers + 1] = writers[i] end
end

-- Deleting first lets a full Redis shrink: after one write, a script may finish.
call_in_parts('HDEL', STATE, old_entries)
call_in_parts('HDEL', WRITERS, old_writers)
redis.call('HSET', STATE, 'checkpoint', checkpoint, 'checkpoint_position', position,
  'trimmed', math.max(trimmed, trim_to))
return 1
