-- Joins a write's events and logs the result. The rules are those of join.py, step for step;
-- they run here so that no worker ever holds a lock. Returns the log's head, and whether the
-- waiting entries had been lost.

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


-- An entry's details, as a table. Calls are dear, so callers first check that there are any.

local function has(details, flag) return details ~= nil and band(details.flags, flag) ~= 0 end

local function with_flag(details, flag)
  details = details or {flags = 0}
  details.flags = bor(details.flags, flag)
  return details
end

local function pack_details(details, state)
  local parts = ''
  if has(details, FEEDBACK) then parts = pack(SAMPLE_DETAILS, details.rank, details.era) end
  if has(details, HAS_AMOUNT) then parts = parts .. details.amount end
  if has(details, CORRECTABLE) and state ~= UNLABELLED then
    local earlier = details.earlier or ''
    parts = parts .. pack(LABEL_DETAILS, details.label_time or 0, details.match_level or 0, #earlier)
      .. earlier
  end
  return pack(DETAIL_FLAGS, details.flags) .. parts .. (details.id or '')
end

local function unpack_details(entry, state)
  local flags, at = unpack_bytes(DETAIL_FLAGS, entry, ENTRY_BYTES + 1)
  local details, size = {flags = flags}, 0
  if has(details, FEEDBACK) then
    details.rank, details.era, at = unpack_bytes(SAMPLE_DETAILS, entry, at)
  end
  if has(details, HAS_AMOUNT) then details.amount, at = unpack_bytes(AMOUNT_DETAILS, entry, at) end
  if has(details, CORRECTABLE) and state ~= UNLABELLED then
    details.label_time, details.match_level, size, at = unpack_bytes(LABEL_DETAILS, entry, at)
    details.earlier = sub(entry, at, at + size - 1)
  end
  if at + size <= #entry then details.id = sub(entry, at + size) end
  return details
end


-- The sample, as in sample.py. `highest` and `waiting` count from 0.

local stored_sample = is_wide and redis.call('HGET', STATE, 'sample')
local sample = {review_at = 0, settled_at = -1e11, era = 0, peak = 0, level = 0,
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
    count_in_sample(math.floor(index / MAX_LEVEL), index % MAX_LEVEL, values[SAMPLE_WAITING + index])
  end
  sample.review_at, sample.settled_at, sample.era, sample.peak, sample.dropped_predictions,
    sample.dropped_labels = unpack(values, 1, SAMPLE_HIGHEST - 1)
  sample.level = highest[sample.era] or error('STREAMEVAL_CORRUPT sample')
end

local function pack_sample(...) -- takes how many dropped entries each queue still has
  local values = {sample.review_at, sample.settled_at, sample.era, sample.peak, ...}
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
  sample.level, sample.review_at = sample.level + 1, now + timeout
  for era = 0, ERAS - 1 do highest[era] = math.max(highest[era] or 0, sample.level) end
  return dropped[UNLABELLED], dropped[HELD], dropped[EARLY]
end

local function review(now)
  local level, needed = sample.level, now >= sample.review_at + timeout and 0 or sample.peak
  while level > 0 and 2 * needed <= max_pending do level, needed = level - 1, 2 * needed end
  sample.peak = math.max(sample.predictions, sample.labels)
  if level == sample.level then
    sample.review_at = now + timeout / 4
  else
    sample.era = (sample.era + 1) % ERAS
    sample.level, highest[sample.era] = level, level
    sample.review_at, sample.settled_at = now + timeout, now + timeout
  end
end

local function is_sampled(entry)
  return #entry > ENTRY_BYTES and band(unpack_bytes(DETAIL_FLAGS, entry, ENTRY_BYTES + 1), FEEDBACK) ~= 0
end

local function is_dropped(entry)
  if not is_sampled(entry) then return false end
  local rank, era = unpack_bytes(SAMPLE_DETAILS, entry, ENTRY_SAMPLE_DETAILS)
  return rank < highest[era]
end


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
  local id = details and (is_error(truth, predicted) or is_error(previous, predicted)) and details.id
  if id then examples[#examples + 1] = pack(LENGTH, #id) .. id end
  local level = kind == CORRECTION and details.match_level or level_of(details)
  events[event_count] = pack(WIDE_EVENT_OUT, kind, truth, predicted, group, cell, slice, time, now,
    has(details, FEEDBACK) and FEEDBACK or 0, level, previous, id and 1 or 0,
    details and details.amount or NO_AMOUNT, predicted_at, previous_time or time, delay)
end

local function log_entry()
  end_run()
  if not is_wide then return notes .. pack(COUNTS, unpack(counts)) .. table.concat(events) end
  local ids = table.concat(examples)
  return notes .. pack(ALL_COUNTS, unpack(counts)) .. pack(LENGTH, #ids) .. ids
    .. table.concat(events)
end


-- Queues. An element is a key and its entry's ticket. It is a leftover once the entry moves on.
-- `dropped` counts the entries that have left the sample and `size`, but are still stored.

local function new_queue(swept, unswept, size, dropped, last_state)
  local lengths = {redis.call('LLEN', swept), redis.call('LLEN', unswept)}
  return {lists = {swept, unswept}, lengths = lengths, size = size, dropped = dropped,
    last_state = last_state, taken = 0, loaded = {}, entries = {}, loaded_count = 0, fresh = {},
    stored = lengths[1] + lengths[2]}
end
local predictions = new_queue(KEYS[5], KEYS[6], prediction_count, sample.dropped_predictions, HELD)
local labels = new_queue(KEYS[7], KEYS[8], label_count, sample.dropped_labels, EARLY)
local matched = new_queue(KEYS[9], KEYS[10], matched_count, 0, DONE)
local queues = {predictions, labels, matched}

-- Eviction takes whole keys. If it took one of these, the rest are of no use.
local lost = redis.call('HLEN', ENTRIES) ~=
  prediction_count + label_count + matched_count + predictions.dropped + labels.dropped
for _, queue in ipairs(queues) do lost = lost or queue.stored < queue.size + queue.dropped end
if lost then
  tally(PREDICTIONS + PENDING, -unlabelled) tally(PREDICTIONS + EVICTED, unlabelled)
  tally(LABELS + PENDING, -label_count) tally(LABELS + EVICTED, label_count)
  for _, queue in ipairs(queues) do
    queue.size, queue.dropped, queue.stored, queue.lengths = 0, 0, 0, {0, 0}
  end
  waiting, sample.predictions, sample.labels = {}, 0, 0
end

local changed = {} -- entries by key; `false` is one that has been removed

-- The stored entries of these keys, in the same order; `false` where there is none.
local function fetch(wanted)
  local entries = {}
  for first = 1, #wanted, AT_A_TIME do
    local last = math.min(first + AT_A_TIME - 1, #wanted)
    local found = lost and {} or redis.call('HMGET', ENTRIES, unpack(wanted, first, last))
    for i = first, last do entries[i] = found[i - first + 1] or false end
  end
  return entries
end

local function current(key, stored)
  local entry = changed[key]
  if entry == nil then return stored end
  return entry
end

local function forget_dropped(queue, key)
  changed[key], queue.dropped = false, queue.dropped - 1
end

local function keys_of(elements)
  local wanted = {}
  for i = 1, #elements do wanted[i] = sub(elements[i], 1, KEY_BYTES) end
  return wanted
end

local function is_live(queue, element, entry)
  if not entry or entry == DONE_ENTRY then return false end
  local state, stamp = unpack_bytes(ENTRY_START, entry)
  return state <= queue.last_state and stamp == unpack_bytes('<I4', element, ELEMENT_TICKET)
end

local function load_more(queue)
  local list, first = 1, queue.loaded_count
  if first >= queue.lengths[1] then list, first = 2, first - queue.lengths[1] end
  local count = math.min(8 + queue.loaded_count, 1024)
  local elements = redis.call('LRANGE', queue.lists[list], first, first + count - 1)
  local entries = queue == matched and {} or fetch(keys_of(elements))
  for i = 1, #elements do
    queue.loaded[queue.loaded_count + i] = elements[i]
    queue.entries[queue.loaded_count + i] = entries[i]
  end
  queue.loaded_count = queue.loaded_count + #elements
end

-- The oldest key in the queue, and its entry. Nothing if too many leftovers come first.
local function oldest(queue)
  while queue == matched or leftovers_left > 0 do
    local at = queue.taken + 1
    if at > queue.loaded_count and at <= queue.stored then load_more(queue) end
    local element = at <= queue.stored and queue.loaded[at] or queue.fresh[at - queue.stored]
    if not element then return nil end
    if queue == matched then return element end -- bare keys, as none is ever a leftover
    local key = sub(element, 1, KEY_BYTES)
    local entry = current(key, queue.entries[at])
    if is_live(queue, element, entry) then
      if queue.dropped == 0 or not is_dropped(entry) then return key, entry end
      forget_dropped(queue, key)
    end
    queue.taken, leftovers_left = at, leftovers_left - 1
  end
end


-- Making room.

local due = -math.huge

local function remember_match(key)
  changed[key] = DONE_ENTRY
  matched.fresh[#matched.fresh + 1] = key
  matched.size = matched.size + 1
  for _ = 1, 2 do
    if matched.size <= max_pending then break end
    local forgotten = oldest(matched)
    matched.taken, matched.size = matched.taken + 1, matched.size - 1
    changed[forgotten] = false
  end
end

local function release(details, time, its_timeout, truth, predicted, cell, slice, now)
  if truth ~= NONE and not has(details, COUNTED) then
    local ended_at = math.min(time + its_timeout, now)
    emit(OUTCOME, details, truth, predicted, 0, cell, slice, time, ended_at, now)
  end
end

local function retire(result, now, key, entry)
  local state, _, _, time, its_timeout, truth, predicted, cell, slice = unpack_bytes(ENTRY, entry)
  local details = #entry > ENTRY_BYTES and unpack_details(entry, state) or nil
  local queue, side = predictions, PREDICTIONS
  if state == EARLY then
    queue, side = labels, LABELS
  else
    release(details, time, its_timeout, truth, predicted, cell, slice, now)
  end
  queue.size = queue.size - 1
  if details then count_entry(details, state, -1) end
  if state == HELD then return remember_match(key) end
  tally(side + PENDING, -1) tally(side + result, 1)
  changed[key] = false
end

local function make_room(queue, now)
  if (queue == labels and sample.labels or sample.predictions) < queue.size then
    local key, entry = oldest(queue)
    if not key then return end
    if not is_sampled(entry) then return retire(EVICTED, now, key, entry) end
  end
  local bare, held, early = rise(now)
  predictions.size, predictions.dropped = predictions.size - bare - held, predictions.dropped + bare + held
  labels.size, labels.dropped = labels.size - early, labels.dropped + early
  tally(PREDICTIONS + PENDING, -bare) tally(SKIPPED_PREDICTIONS, bare)
  tally(LABELS + PENDING, -early) tally(SKIPPED_LABELS, early)
end

local function enqueue(queue, key, details, state, now, time, truth, predicted, cell, slice)
  ticket = (ticket + 1) % 4294967296
  local deadline = now + timeout
  local entry = pack(ENTRY, state, ticket, deadline, time, timeout, truth, predicted, cell, slice)
  changed[key] = details and entry .. pack_details(details, state) or entry
  queue.fresh[#queue.fresh + 1] = pack(ELEMENT, key, ticket)
  queue.size = queue.size + 1
  if details then count_entry(details, state, 1) end
  if deadline < due then due = deadline end
  for _ = 1, 2 do
    if queue.size <= max_pending then break end
    make_room(queue, now)
  end
end

-- Returns when to look at the queue again.
local function expire_queue(queue, now, limit)
  while true do
    local key, entry = oldest(queue)
    if not key then return leftovers_left > 0 and math.huge or now end
    local deadline = unpack_bytes('<d', entry, ENTRY_DEADLINE)
    if limit == 0 or expiries_left <= 0 or now < deadline then return deadline end
    retire(EXPIRED, now, key, entry)
    limit, expiries_left = limit - 1, expiries_left - 1
  end
end

local function expire(now, limit)
  local next_prediction = expire_queue(predictions, now, limit)
  due = math.min(next_prediction, expire_queue(labels, now, limit))
end


-- Predictions and labels.

-- The entry's fields, once it has been retired if overdue. Nothing if there is no entry.
local function find(key, stored, time, now)
  local entry = current(key, stored)
  if not entry then return nil end
  if entry == DONE_ENTRY then return DONE end
  local state, stamp, deadline, since, its_timeout, truth, predicted, cell, slice =
    unpack_bytes(ENTRY, entry)
  local details = #entry > ENTRY_BYTES and unpack_details(entry, state) or nil
  if details and is_dropped(entry) then
    return forget_dropped(state == EARLY and labels or predictions, key)
  end
  local stays = state == HELD and has(details, CORRECTABLE)
  if now >= deadline or (time >= since + its_timeout and not stays) then
    retire(EXPIRED, now, key, entry)
    return changed[key] and DONE or nil
  end
  return state, details, since, truth, its_timeout, predicted, cell, slice, stamp, deadline
end

-- Makes a new entry subject to the sample. Returns its details, and whether it is in the sample.
local function admit(details, rank, era)
  details = with_flag(details, FEEDBACK)
  details.rank, details.era = rank, era
  return details, rank >= highest[era]
end

-- Says whether the prediction stays until its timeout.
local function match(details, default, truth, predicted, group, cell, slice, predicted_at, time, now)
  tally(PREDICTIONS + MATCHED, 1) tally(LABELS + MATCHED, 1)
  local held = default ~= NONE and not has(details, FEEDBACK)
  emit(MATCH, details, held and NONE or truth, predicted, group, cell, slice, predicted_at, time, now)
  if not details then return held end
  if not held then with_flag(details, COUNTED) end
  details.label_time, details.match_level = time, level_of(details)
  return held or has(details, CORRECTABLE)
end

local function remove_label(key, details)
  labels.size = labels.size - 1
  if details then count_entry(details, EARLY, -1) end
  changed[key] = false
  tally(LABELS + PENDING, -1)
end

local function inherit(details, label)
  if has(label, CORRECTABLE) then
    details = with_flag(details, CORRECTABLE)
    details.earlier = label.earlier
  end
  if details and has(label, FEEDBACK) then details.era = label.era end
  return details
end

-- `rank` is false without the FEEDBACK flag.
local function take_prediction(at, key, stored, details, rank, predicted, cell, slice, time, now)
  local state, label, labelled_at, truth = find(key, stored, time, now)
  if state and state ~= EARLY then return tally(PREDICTIONS + DUPLICATE, 1) end
  pass_on(at)
  if sample.level > 0 and now >= sample.review_at then review(now) end
  local is_kept = true
  if rank then details, is_kept = admit(details, rank, sample.era) end
  if not is_kept then
    tally(SKIPPED_PREDICTIONS, 1)
    if state then remove_label(key, label) tally(SKIPPED_LABELS, 1) end
  elseif not state then
    tally(PREDICTIONS + PENDING, 1)
    enqueue(predictions, key, details, UNLABELLED, now, time, default_label, predicted, cell, slice)
  elseif labelled_at >= time + timeout then
    tally(PREDICTIONS + EXPIRED, 1)
    release(details, time, timeout, default_label, predicted, cell, slice, now)
  else
    remove_label(key, label)
    if label then details = inherit(details, label) end
    if match(details, default_label, truth, predicted, 0, cell, slice, time, labelled_at, now) then
      enqueue(predictions, key, details, HELD, now, time, truth, predicted, cell, slice)
    else
      remember_match(key)
    end
  end
end

local function take_early_label(at, key, flags, rank, truth, no_slice, time, now)
  pass_on(at)
  local details, is_kept = relabel and {flags = CORRECTABLE} or nil, true
  local era = now < sample.settled_at and (sample.era - 1) % ERAS or sample.era
  if is_wide and (band(flags, FEEDBACK) ~= 0 or highest[era] > 0) then
    details, is_kept = admit(details, rank, era)
  end
  if not is_kept then return tally(SKIPPED_LABELS, 1) end
  tally(LABELS + PENDING, 1)
  enqueue(labels, key, details, EARLY, now, time, truth, NONE, NONE, no_slice)
end

local function has_had(details, truth)
  local earlier = details and details.earlier or ''
  for at = 1, #earlier, 2 do
    if unpack_bytes('<h', earlier, at) == truth then return true end
  end
  return false
end

-- A label for an id that has one. After `now` comes what `find` returned.
local function take_further_label(key, flags, truth, time, now,
    state, details, since, previous, its_timeout, predicted, cell, slice, stamp, deadline)
  local is_correctable = has(details, CORRECTABLE)
  local previous_time = state == HELD and is_correctable and details.label_time or since
  local replaces = state ~= DONE and (relabel or is_correctable) and time < since + its_timeout
  if replaces and band(flags, TIMESTAMPED) ~= 0 then
    replaces = time > previous_time
  else
    replaces = replaces and truth ~= previous and not has_had(details, truth)
  end
  tally(replaces and truth ~= previous and CORRECTED_LABELS or LABELS + DUPLICATE, 1)
  if not replaces then return end
  details = with_flag(details, CORRECTABLE)
  if truth ~= previous and not has_had(details, previous) then
    details.earlier = (details.earlier or '') .. pack('<h', previous)
  end
  details.label_time = math.max(time, previous_time)
  if state == EARLY then
    since = details.label_time
  elseif has(details, COUNTED) then
    emit(CORRECTION, details, truth, predicted, 0, cell, slice, since, details.label_time, now,
      previous, previous_time)
  end
  changed[key] = pack(ENTRY, state, stamp, deadline, since, its_timeout, truth, predicted, cell, slice)
    .. pack_details(details, state)
end

local function take_label(at, key, stored, flags, rank, truth, group, no_slice, time, now)
  local state, details, since, default, its_timeout, predicted, cell, slice, stamp, deadline =
    find(key, stored, time, now)
  if not state then return take_early_label(at, key, flags, rank, truth, no_slice, time, now) end
  if state ~= UNLABELLED then
    return take_further_label(key, flags, truth, time, now,
      state, details, since, default, its_timeout, predicted, cell, slice, stamp, deadline)
  end
  if since >= time + its_timeout then
    pass_on(at)
    return tally(LABELS + EXPIRED, 1)
  end
  tally(PREDICTIONS + PENDING, -1)
  predictions.size = predictions.size - 1
  if details then count_entry(details, UNLABELLED, -1) end
  if relabel then details = with_flag(details, CORRECTABLE) end
  if not match(details, default, truth, predicted, group, cell, slice, since, time, now) then
    return remember_match(key)
  end
  predictions.size = predictions.size + 1
  if details then count_entry(details, HELD, 1) end
  local entry = pack(ENTRY, HELD, stamp, deadline, since, its_timeout, truth, predicted, cell, slice)
  changed[key] = details and entry .. pack_details(details, HELD) or entry
end

local next_id_text = 1

local function details_of_prediction(amount)
  local details = relabel and {flags = CORRECTABLE} or nil
  if amount ~= NO_AMOUNT then
    details = with_flag(details, HAS_AMOUNT)
    details.amount = amount
  end
  if id_texts ~= '' then
    details = with_flag(details, 0)
    details.id, next_id_text = unpack_bytes(TEXT, id_texts, next_id_text)
  end
  return details
end

if keys == '' then
  run_end = #rows
else
  local ids, taken, layout = {}, 0, is_wide and WIDE_EVENT_IN or EVENT_IN
  for i = 1, #keys / KEY_BYTES do ids[i] = sub(keys, KEY_BYTES * (i - 1) + 1, KEY_BYTES * i) end
  local entries = fetch(ids)
  for at = 1, #rows, ROW_BYTES do
    -- What follows `now` means nothing in version 1.
    local kind, truth, predicted, group, cell, slice, time, now, flags, _, _, _, amount =
      unpack_bytes(layout, rows, at)
    if kind == PREDICTION or kind == LABEL then
      taken = taken + 1
      local key, stored, rank = ids[taken], entries[taken], is_wide and string.byte(ranks, taken)
      if now >= due and sent_at >= due and expiries_left > 0 then
        expire(math.min(now, sent_at), 8)
      end
      if kind == LABEL then
        take_label(at, key, stored, flags, rank, truth, group, slice, time, now)
      else
        local details = is_wide and details_of_prediction(amount) or nil
        rank = is_wide and band(flags, FEEDBACK) ~= 0 and rank
        take_prediction(at, key, stored, details, rank, predicted, cell, slice, time, now)
      end
    else
      pass_on(at)
    end
  end
end
expire(sent_at, expiries_left)


-- Writing. A full Redis refuses the first write unless it deletes; after one, the rest go through.

-- Moves live elements from the unswept list to the swept, faster than new ones arrive.
local function sweep(queue)
  local swept, unswept = unpack(queue.lists)
  local is_tidy = queue.dropped == 0 and redis.call('EXISTS', swept) == 0
  if is_tidy and redis.call('LLEN', unswept) <= 3 * queue.size + 64 then return end
  local elements = redis.call('LRANGE', unswept, 0, 4 * #queue.fresh + 63)
  local wanted, live, dropped = keys_of(elements), {}, {}
  local entries = fetch(wanted)
  for i = 1, #elements do
    if is_live(queue, elements[i], entries[i]) then
      if queue.dropped > 0 and is_dropped(entries[i]) then
        dropped[#dropped + 1] = wanted[i]
      else
        live[#live + 1] = elements[i]
      end
    end
  end
  queue.dropped = queue.dropped - #dropped
  call_in_parts('HDEL', ENTRIES, dropped)
  call_in_parts('RPUSH', swept, live)
  redis.call('LTRIM', unswept, #elements, -1)
  if redis.call('EXISTS', unswept) == 0 and redis.call('EXISTS', swept) == 1 then
    redis.call('RENAME', swept, unswept)
  end
end

local written, removed, length = {}, {}, 0
for key, entry in pairs(changed) do
  if entry then
    written[length + 1], written[length + 2], length = key, entry, length + 2
  else
    removed[#removed + 1] = key
  end
end
local entry = log_entry()

if rows == '' then -- deleting first lets a full Redis shrink
  call_in_parts('HDEL', ENTRIES, removed)
  removed = {}
end
redis.call('HSET', WRITERS, writer, pack(WRITER, sequence, tonumber(redis.call('TIME')[1])))
redis.call('HSET', STATE, log_field(head + 1), entry, 'head', head + 1, 'ticket', ticket,
  'unlabelled', unlabelled + counts[PREDICTIONS + PENDING], 'predictions', predictions.size,
  'labels', labels.size, 'matched', matched.size, 'due', string.format('%.17g', due))
if lost then redis.call('UNLINK', unpack(KEYS, 4)) end
call_in_parts('HDEL', ENTRIES, removed)
call_in_parts('HSET', ENTRIES, written)
for _, queue in ipairs(queues) do
  redis.call('LTRIM', queue.lists[1], queue.taken, -1)
  redis.call('LTRIM', queue.lists[2], math.max(queue.taken - queue.lengths[1], 0), -1)
  local first_fresh = math.max(queue.taken - queue.stored, 0) + 1
  call_in_parts('RPUSH', queue.lists[2], queue.fresh, first_fresh)
  if queue ~= matched and not lost then sweep(queue) end
end
if stored_sample or sample.peak > 0 or sample.level > 0 then
  redis.call('HSET', STATE, 'sample', pack_sample(predictions.dropped, labels.dropped))
end
return {head + 1, lost and 1 or 0}
