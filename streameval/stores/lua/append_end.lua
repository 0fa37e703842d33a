-- Writes what has changed. Returns the log's head, and whether the waiting entries had been lost.
-- A full Redis refuses the first write unless it deletes; after one, the rest go through.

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
