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
