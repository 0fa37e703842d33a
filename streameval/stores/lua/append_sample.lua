-- The fair sample, as in join/sample.py. `highest` and `waiting` count from 0.

local stored_sample = is_wide and redis.call('HGET', STATE, 'sample')
local sample = {lower_at = 0, settled_at = -1e11, era = 0, peak = 0, level = 0,
  dropped_predictions = 0, dropped_labels = 0, predictions = 0, labels = 0}
local highest, waiting = {[0] = 0}, {}

local function count_in_sample(state, rank, change)
  local index, side = state * MAX_LEVEL + rank, state == EARLY and 'labels' or 'predictions'
  waiting[index], sample[side] = (waiting[index] or 0) + change, sample[side] + change
  if sample[side] > sample.peak then sample.peak = sample[side] end
end

local function count_entry(details, state, change)
  if has(details, FEEDBACK) then count_in_sample(state, details.rank, change) end
end

if stored_sample then
  local values = {unpack_bytes(SAMPLE, stored_sample)}
  for era = 0, ERAS - 1 do highest[era] = values[SAMPLE_HIGHEST + era] end
  for index = 0, 3 * MAX_LEVEL - 1 do
    local state, rank = math.floor(index / MAX_LEVEL), index % MAX_LEVEL
    count_in_sample(state, rank, values[SAMPLE_WAITING + index])
  end
  sample.lower_at, sample.settled_at, sample.era, sample.peak, sample.dropped_predictions,
    sample.dropped_labels = unpack(values, 1, SAMPLE_HIGHEST - 1)
  sample.level = highest[sample.era] or error('STREAMEVAL_CORRUPT sample')
end

local function pack_sample(...) -- takes how many dropped entries each queue still has
  local values = {sample.lower_at, sample.settled_at, sample.era, sample.peak, ...}
  for era = 0, ERAS - 1 do values[SAMPLE_HIGHEST + era] = highest[era] or 0 end
  for index = 0, 3 * MAX_LEVEL - 1 do values[SAMPLE_WAITING + index] = waiting[index] or 0 end
  return pack(SAMPLE, unpack(values))
end

local function rise(now)
  local dropped = {}
  for state = UNLABELLED, EARLY do
    dropped[state] = waiting[state * MAX_LEVEL + sample.level] or 0
    count_in_sample(state, sample.level, -dropped[state])
  end
  sample.level, sample.lower_at = sample.level + 1, now + timeout
  for era = 0, ERAS - 1 do highest[era] = math.max(highest[era] or 0, sample.level) end
  return dropped[UNLABELLED], dropped[HELD], dropped[EARLY]
end

local function lower(now)
  local level, needed = sample.level, now >= sample.lower_at + timeout and 0 or sample.peak
  while level > 0 and 2 * needed <= max_pending do level, needed = level - 1, 2 * needed end
  sample.peak = math.max(sample.predictions, sample.labels)
  if level == sample.level then
    sample.lower_at = now + timeout / 4
  else
    sample.era = (sample.era + 1) % ERAS
    sample.level, highest[sample.era] = level, level
    sample.lower_at, sample.settled_at = now + timeout, now + timeout
  end
end

local function is_sampled(entry)
  return #entry > ENTRY_BYTES
    and band(unpack_bytes(DETAIL_FLAGS, entry, ENTRY_BYTES + 1), FEEDBACK) ~= 0
end

local function is_dropped(entry)
  if not is_sampled(entry) then return false end
  local rank, era = unpack_bytes(SAMPLE_DETAILS, entry, ENTRY_SAMPLE_DETAILS)
  return rank < highest[era]
end
