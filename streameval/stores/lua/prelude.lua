-- Comes before every script, after the layouts and codes from format.py. Redis never rolls a script
-- back, so each one finishes reading and checking before its first write.

local STORE, STATE, WRITERS, ENTRIES = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
-- What the caller knows of the store: its last write that was confirmed, the revision of the
-- service's arguments, and the monitor's epoch.
local LAST_WRITER, LAST_SEQUENCE, REVISION, EPOCH =
  string.match(ARGV[1], '^(%S*) (%d+) (%d+) (.*)$')
local AT_A_TIME = 2000 -- arguments to one command; Lua's stack holds 8000

-- Whether there is a store here. Refuses one that is not ours, or of another format.
local function store_exists()
  local format = redis.call('HGET', STORE, 'format')
  if not format then
    if redis.call('EXISTS', STORE) == 1 then error('STREAMEVAL_FOREIGN') end
    return false
  end
  if format ~= STORE_VERSION then error('STREAMEVAL_FORMAT ' .. format .. ' ') end
  return true
end

local function check_types()
  for i = 2, #KEYS do
    local kind = redis.call('TYPE', KEYS[i]).ok
    if kind ~= 'none' and kind ~= (i <= 4 and 'hash' or 'list') then error('STREAMEVAL_FOREIGN') end
  end
end

-- The named numbers from the state of the monitor that was opened.
local function state_numbers(...)
  if not store_exists() then error('STREAMEVAL_VANISHED') end
  local epoch, revision = unpack(redis.call('HMGET', STATE, 'epoch', 'revision'))
  if epoch ~= EPOCH or (revision or '0') ~= REVISION then error('STREAMEVAL_VANISHED') end
  if LAST_WRITER ~= '' then
    local kept = redis.call('HGET', WRITERS, LAST_WRITER)
    if not kept or struct.unpack(WRITER, kept) < tonumber(LAST_SEQUENCE) then
      error('STREAMEVAL_ROLLED_BACK')
    end
  end
  local values = redis.call('HMGET', STATE, ...)
  for i = 1, #values do
    values[i] = tonumber(values[i] or 0) or error('STREAMEVAL_CORRUPT state')
  end
  return unpack(values)
end

local function call_in_parts(command, key, arguments, start)
  for first = start or 1, #arguments, AT_A_TIME do
    redis.call(command, key, unpack(arguments, first, math.min(first + AT_A_TIME - 1, #arguments)))
  end
end

local function log_field(position) return string.format('log:%d', position) end

-- An entry starts with a nonce or, from 0.1.0, ends with an event's times.
local function mark_of(entry) return redis.sha1hex(string.sub(entry, 1, 256) .. string.sub(entry, -256)) end

-- Empty if the entry is gone and left no mark.
local function mark_at(position)
  local entry, left = unpack(redis.call('HMGET', STATE, log_field(position), 'trimmed_mark'))
  if entry then return mark_of(entry) end
  return string.match(left or '', '^' .. log_field(position) .. ' (.*)') or ''
end
