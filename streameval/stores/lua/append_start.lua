-- The start of the script that joins a write's events and logs the result. The join runs here so
-- that no worker ever holds a lock. redis.py lists the script's parts.

local writer, sequence, notes, rows, keys = ARGV[2], tonumber(ARGV[3]), ARGV[4], ARGV[5], ARGV[6]
local sent_at, timeout, max_pending = tonumber(ARGV[7]), tonumber(ARGV[8]), tonumber(ARGV[9])
local default_label, is_wide = tonumber(ARGV[10]), ARGV[11] ~= '1'
local relabel, ranks, id_texts = ARGV[12] == '1', ARGV[13], ARGV[14]
local sub, pack, unpack_bytes, band, bor = string.sub, struct.pack, struct.unpack, bit.band, bit.bor

local DONE_ENTRY, NO_AMOUNT = string.char(DONE), pack('<i8', NONE)
local ROW_BYTES = is_wide and WIDE_EVENT_BYTES or EVENT_BYTES

-- Redis serves nobody else meanwhile, so the work is bounded by the size of the write. What is left
-- undone stays due, and the writer comes back for it.
local expiries_left = math.max(1024, #keys / KEY_BYTES)
local leftovers_left = 2048 + 2 * #keys / KEY_BYTES

local head, ticket, unlabelled, prediction_count, label_count, matched_count =
  state_numbers('head', 'ticket', 'unlabelled', 'predictions', 'labels', 'matched')
check_types()
local last_sent = redis.call('HGET', WRITERS, writer)
if last_sent and unpack_bytes(WRITER, last_sent) >= sequence then return {head, 0} end


-- An entry's details, as a table. Callers first check that there are any, as calls are dear.

local function has(details, flag) return details ~= nil and band(details.flags, flag) ~= 0 end

local function with_flag(details, flag)
  details = details or {flags = 0}
  details.flags = bor(details.flags, flag)
  return details
end

-- Adds the weight that an event's flags hold, if they hold one.
local function with_weight(details, flags)
  local weight = is_wide and band(flags, WEIGHT_BITS) or 0
  if weight == 0 then return details end
  details = with_flag(details, HAS_WEIGHT)
  details.weight = weight
  return details
end

local function pack_details(details, state)
  local parts = ''
  if has(details, FEEDBACK) then parts = pack(SAMPLE_DETAILS, details.rank, details.era) end
  if details.weight then parts = parts .. pack(WEIGHT_DETAILS, details.weight) end
  if has(details, HAS_AMOUNT) then parts = parts .. details.amount end
  if has(details, CORRECTABLE) and state ~= UNLABELLED then
    local earlier = details.earlier or ''
    local time, level = details.label_time or 0, details.match_level or 0
    parts = parts .. pack(LABEL_DETAILS, time, level, #earlier) .. earlier
  end
  return pack(DETAIL_FLAGS, details.flags) .. parts .. (details.id or '')
end

local function unpack_details(entry, state)
  local flags, at = unpack_bytes(DETAIL_FLAGS, entry, ENTRY_BYTES + 1)
  local details, size = {flags = flags}, 0
  if has(details, FEEDBACK) then
    details.rank, details.era, at = unpack_bytes(SAMPLE_DETAILS, entry, at)
  end
  if has(details, HAS_WEIGHT) then details.weight, at = unpack_bytes(WEIGHT_DETAILS, entry, at) end
  if has(details, HAS_AMOUNT) then details.amount, at = unpack_bytes(AMOUNT_DETAILS, entry, at) end
  if has(details, CORRECTABLE) and state ~= UNLABELLED then
    details.label_time, details.match_level, size, at = unpack_bytes(LABEL_DETAILS, entry, at)
    details.earlier = sub(entry, at, at + size - 1)
  end
  if at + size <= #entry then details.id = sub(entry, at + size) end
  return details
end
