-- Replaces an older checkpoint of this same log, and starts to trim. Without a checkpoint, it only
-- trims on. Returns whether the log has more to trim.

local checkpoint, position, mark = ARGV[2], tonumber(ARGV[3]), ARGV[4]
local trim_to, limit = tonumber(ARGV[5]), tonumber(ARGV[6])
local stale = tonumber(redis.call('TIME')[1]) - tonumber(ARGV[7])

local head, trimmed, saved, cursor =
  state_numbers('head', 'trimmed', 'checkpoint_position', 'writers_cursor')
local is_new = checkpoint ~= ''
if is_new and (position <= saved or position > head or mark_at(position) ~= mark) then return 0 end
if not is_new and position ~= saved then return 0 end

local last = math.max(trimmed, math.min(trim_to, trimmed + limit))
local last_mark, old_entries, old_writers = mark_at(last), {}, {}
for each = trimmed + 1, last do old_entries[#old_entries + 1] = log_field(each) end
local next_cursor, writers = unpack(redis.call('HSCAN', WRITERS, cursor, 'COUNT', limit))
for i = 1, #writers, 2 do
  local _, seen = struct.unpack(WRITER, writers[i + 1])
  if seen < stale then old_writers[#old_writers + 1] = writers[i] end
end

-- Deleting first lets a full Redis shrink: after one write, a script may finish.
call_in_parts('HDEL', STATE, old_entries)
call_in_parts('HDEL', WRITERS, old_writers)
redis.call('HSET', STATE, 'trimmed', last, 'trimmed_mark', log_field(last) .. ' ' .. last_mark,
  'writers_cursor', next_cursor)
if is_new then redis.call('HSET', STATE, 'checkpoint', checkpoint, 'checkpoint_position', position) end
return last < trim_to and 1 or 0
