-- The log entry. Making a string is the dearest thing here, so rows that pass unchanged are copied
-- in runs.

local counts, events, event_count, examples = {}, {}, 0, {}
for i = 1, ALL_JOIN_COUNTS do counts[i] = 0 end
local run_start, run_end = 1, 0

local function tally(index, change) counts[index] = counts[index] + change end

local function end_run()
  if run_end > run_start then
    event_count = event_count + 1
    events[event_count], run_start = sub(rows, run_start, run_end), run_end + 1
  end
end

local function pass_on(at)
  if at ~= run_end + 1 then
    end_run()
    run_start = at
  end
  run_end = at + ROW_BYTES - 1
end

local function is_error(truth, predicted)
  return truth ~= NONE and predicted ~= NONE and truth ~= predicted
end

local function level_of(details) return has(details, FEEDBACK) and highest[details.era] or 0 end

local function emit(kind, details, truth, predicted, group, cell, slice, predicted_at, time, now,
    previous, previous_time)
  end_run()
  event_count = event_count + 1
  local delay = kind ~= MATCH and NONE or time > predicted_at and time - predicted_at or 0
  if not is_wide then
    local last = kind == MATCH and delay or now
    events[event_count] = pack(EVENT_OUT, kind, truth, predicted, group, cell, slice, time, last)
    return
  end
  previous = previous or NONE
  local is_example = is_error(truth, predicted)
    or kind == CORRECTION and is_error(previous, predicted)
  local id = is_example and details and details.id
  if id then examples[#examples + 1] = pack(LENGTH, #id) .. id end
  local level = kind == RELEASE and details.level or level_of(details)
  events[event_count] = pack(WIDE_EVENT_OUT, kind, truth, predicted, group, cell, slice, time, now,
    has(details, FEEDBACK) and FEEDBACK + (details.weight or 0) or 0, level, previous, id and 1 or 0,
    details and details.amount or NO_AMOUNT, predicted_at, previous_time or time, delay)
end

local function log_entry()
  end_run()
  if not is_wide then return notes .. pack(COUNTS, unpack(counts)) .. table.concat(events) end
  local ids = table.concat(examples)
  return notes .. pack(ALL_COUNTS, unpack(counts)) .. pack(LENGTH, #ids) .. ids
    .. table.concat(events)
end
