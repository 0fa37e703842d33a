-- Joins a write's events and logs the result. The rules are those of join.py, step for step;
-- they run here so that no worker ever holds a lock. Returns the log's head, and whether the
-- waiting entries had been lost.

local writer, sequence, notes, rows, keys = ARGV[2], tonumber(ARGV[3]), ARGV[4], ARGV[5], ARGV[6]
local sent_at, timeout, max_pending = tonumber(ARGV[7]), tonumber(ARGV[8]), tonumber(ARGV[9])
local default_label, expiry_limit = tonumber(ARGV[10]), tonumber(ARGV[11])
local sub, pack, unpack_bytes = string.sub, struct.pack, struct.unpack

local DONE_ENTRY = string.char(DONE)

local head, ticket, unlabelled, prediction_count, label_count, matched_count =
  state_numbers('head', 'ticket', 'unlabelled', 'predictions', 'labels', 'matched')
check_types()
local last_sent = redis.call('HGET', WRITERS, writer)
if last_sent and unpack_bytes(WRITER, last_sent) >= sequence then return {head, 0} end

-- Making a string is the dearest thing here, so rows that pass unchanged are copied in runs.
local counts, events, event_count = {}, {}, 0
for i = 1, JOIN_COUNTS do counts[i] = 0 end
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
  run_end = at + EVENT_BYTES - 1
end

local function emit(kind, truth, predicted, group, cell, slice, time, last) -- as in format.EVENT
  end_run()
  event_count = event_count + 1
  events[event_count] = pack(EVENT_OUT, kind, truth, predicted, group, cell, slice, time, last)
end


-- Queues. An element is a key and its entry's ticket. It goes stale when the entry moves on.

local function new_queue(swept, unswept, size, last_state)
  local lengths = {redis.call('LLEN', swept), redis.call('LLEN', unswept)}
  return {lists = {swept, unswept}, lengths = lengths, size = size, last_state = last_state,
    taken = 0, loaded = {}, entries = {}, loaded_count = 0, fresh = {},
    stored = lengths[1] + lengths[2]}
end
local predictions = new_queue(KEYS[5], KEYS[6], prediction_count, HELD)
local labels = new_queue(KEYS[7], KEYS[8], label_count, EARLY)
local matched = new_queue(KEYS[9], KEYS[10], matched_count, DONE)
local queues = {predictions, labels, matched}

-- Eviction takes whole keys. If it took one of these, the rest are of no use.
local lost = redis.call('HLEN', ENTRIES) ~= prediction_count + label_count + matched_count
for _, queue in ipairs(queues) do lost = lost or queue.stored < queue.size end
if lost then
  tally(PREDICTIONS + PENDING, -unlabelled) tally(PREDICTIONS + EVICTED, unlabelled)
  tally(LABELS + PENDING, -label_count) tally(LABELS + EVICTED, label_count)
  for _, queue in ipairs(queues) do queue.size, queue.stored, queue.lengths = 0, 0, {0, 0} end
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

-- The oldest key in the queue, and its entry.
local function oldest(queue)
  while true do
    local at = queue.taken + 1
    if at > queue.loaded_count and at <= queue.stored then load_more(queue) end
    local element = at <= queue.stored and queue.loaded[at] or queue.fresh[at - queue.stored]
    if not element then return nil end
    if queue == matched then return element end -- bare keys, as none ever goes stale
    local key = sub(element, 1, KEY_BYTES)
    local entry = current(key, queue.entries[at])
    if is_live(queue, element, entry) then return key, entry end
    queue.taken = at
  end
end


-- The join.

local due = -math.huge
local retire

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

local function enqueue(queue, key, state, now, time, truth, predicted, cell, slice)
  ticket = (ticket + 1) % 4294967296
  local deadline = now + timeout
  changed[key] = pack(ENTRY, state, ticket, deadline, time, timeout, truth, predicted, cell, slice)
  queue.fresh[#queue.fresh + 1] = pack(ELEMENT, key, ticket)
  queue.size = queue.size + 1
  if deadline < due then due = deadline end
  for _ = 1, 2 do
    if queue.size <= max_pending then break end
    retire(EVICTED, now, oldest(queue))
  end
end

local function release(time, its_timeout, truth, predicted, cell, slice, now)
  if truth ~= NONE then
    emit(OUTCOME, truth, predicted, 0, cell, slice, math.min(time + its_timeout, now), now)
  end
end

function retire(result, now, key, entry)
  local state, _, _, time, its_timeout, truth, predicted, cell, slice = unpack_bytes(ENTRY, entry)
  local queue, side = predictions, PREDICTIONS
  if state == EARLY then
    queue, side = labels, LABELS
  else
    release(time, its_timeout, truth, predicted, cell, slice, now)
  end
  queue.size = queue.size - 1
  if state == HELD then return remember_match(key) end
  tally(side + PENDING, -1) tally(side + result, 1)
  changed[key] = false
end

local function expire_queue(queue, now, limit)
  while true do
    local key, entry = oldest(queue)
    if not key then return math.huge end
    local deadline = unpack_bytes('<d', entry, ENTRY_DEADLINE)
    if limit == 0 or now < deadline then return deadline end
    retire(EXPIRED, now, key, entry)
    limit = limit - 1
  end
end

local function expire(now, limit)
  local next_prediction = expire_queue(predictions, now, limit)
  due = math.min(next_prediction, expire_queue(labels, now, limit))
end

-- The entry's fields, once it has been retired if overdue. Nothing if there is no entry.
local function find(key, stored, time, now)
  local entry = current(key, stored)
  if not entry then return nil end
  if entry == DONE_ENTRY then return DONE end
  local state, stamp, deadline, since, its_timeout, truth, predicted, cell, slice =
    unpack_bytes(ENTRY, entry)
  if now >= deadline or time >= since + its_timeout then
    retire(EXPIRED, now, key, entry)
    return changed[key] and DONE or nil
  end
  return state, since, truth, its_timeout, predicted, cell, slice, stamp, deadline
end

local function match(held, truth, predicted, group, cell, slice, predicted_at, time)
  tally(PREDICTIONS + MATCHED, 1) tally(LABELS + MATCHED, 1)
  local delay = time > predicted_at and time - predicted_at or 0
  emit(MATCH, held and NONE or truth, predicted, group, cell, slice, time, delay)
end

local function take_prediction(at, key, stored, predicted, cell, slice, time, now)
  local state, labelled_at, truth = find(key, stored, time, now)
  if state and state ~= EARLY then return tally(PREDICTIONS + DUPLICATE, 1) end
  pass_on(at)
  if not state then
    tally(PREDICTIONS + PENDING, 1)
    enqueue(predictions, key, UNLABELLED, now, time, default_label, predicted, cell, slice)
  elseif labelled_at >= time + timeout then
    tally(PREDICTIONS + EXPIRED, 1)
    release(time, timeout, default_label, predicted, cell, slice, now)
  else
    labels.size = labels.size - 1
    tally(LABELS + PENDING, -1)
    local held = default_label ~= NONE
    match(held, truth, predicted, 0, cell, slice, time, labelled_at)
    if not held then return remember_match(key) end
    enqueue(predictions, key, HELD, now, time, truth, predicted, cell, slice)
  end
end

local function take_label(at, key, stored, truth, group, no_slice, time, now)
  local state, since, default, its_timeout, predicted, cell, slice, stamp, deadline =
    find(key, stored, time, now)
  if state and state ~= UNLABELLED then return tally(LABELS + DUPLICATE, 1) end
  if state and since < time + its_timeout then
    tally(PREDICTIONS + PENDING, -1)
    match(default ~= NONE, truth, predicted, group, cell, slice, since, time)
    if default == NONE then
      predictions.size = predictions.size - 1
      return remember_match(key)
    end
    changed[key] = pack(ENTRY, HELD, stamp, deadline, since, its_timeout, truth, predicted, cell, slice)
    return
  end
  pass_on(at)
  if state then return tally(LABELS + EXPIRED, 1) end
  tally(LABELS + PENDING, 1)
  enqueue(labels, key, EARLY, now, time, truth, NONE, NONE, no_slice)
end

if keys == '' then
  run_end = #rows
else
  local ids, count = {}, 0
  for i = 1, #keys / KEY_BYTES do ids[i] = sub(keys, KEY_BYTES * (i - 1) + 1, KEY_BYTES * i) end
  local entries = fetch(ids)
  for at = 1, #rows, EVENT_BYTES do
    local kind, truth, predicted, group, cell, slice, time, now = unpack_bytes(EVENT_IN, rows, at)
    if kind == PREDICTION or kind == LABEL then
      count = count + 1
      if now >= due and sent_at >= due then expire(math.min(now, sent_at), 8) end
      if kind == LABEL then
        take_label(at, ids[count], entries[count], truth, group, slice, time, now)
      else
        take_prediction(at, ids[count], entries[count], predicted, cell, slice, time, now)
      end
    else
      pass_on(at)
    end
  end
end
expire(sent_at, expiry_limit)
end_run()


-- Writing. A full Redis refuses the first write unless it deletes; after one, the rest go through.

-- Moves live elements from the unswept list to the swept, faster than new ones arrive.
local function sweep(queue)
  local swept, unswept = unpack(queue.lists)
  if redis.call('EXISTS', swept) == 0 and redis.call('LLEN', unswept) <= 3 * queue.size + 64 then
    return
  end
  local elements = redis.call('LRANGE', unswept, 0, 8 * #queue.fresh + 63)
  local entries, live = fetch(keys_of(elements)), {}
  for i = 1, #elements do
    if is_live(queue, elements[i], entries[i]) then live[#live + 1] = elements[i] end
  end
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
local entry = notes .. pack(COUNTS, unpack(counts)) .. table.concat(events)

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
return {head + 1, lost and 1 or 0}
