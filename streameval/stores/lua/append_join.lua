-- The rules of join/join.py, step for step.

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
    if details and details.weight then result = SKIPPED_LABELS - LABELS end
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
  predictions.size = predictions.size - bare - held
  predictions.dropped = predictions.dropped + bare + held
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
local function match(details, default, truth, predicted, group, cell, slice, since, time, now)
  tally(PREDICTIONS + MATCHED, 1) tally(LABELS + MATCHED, 1)
  local held = default ~= NONE and not has(details, FEEDBACK)
  emit(MATCH, details, held and NONE or truth, predicted, group, cell, slice, since, time, now,
    held and truth or NONE)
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

local function era_of_label(now)
  return now < sample.settled_at and (sample.era - 1) % ERAS or sample.era
end

local function report_repeat(details, rank, predicted, cell, slice, time, now)
  details = with_flag(details, FEEDBACK)
  details.level = highest[era_of_label(now)]
  if rank < details.level then
    details.level, details.weight = 0, nil
  elseif details.level == 0 and (details.weight or 0) <= WEIGHT_OF_ONE then
    return
  end
  emit(RELEASE, details, NONE, predicted, 0, cell, slice, time, time, now)
end

-- `rank` is false without the FEEDBACK flag, and under every level if the id was not drawn.
local function take_prediction(at, key, stored, details, rank, predicted, cell, slice, time, now)
  local state, label, labelled_at, truth = find(key, stored, time, now)
  if state and state ~= EARLY then
    if rank then report_repeat(details, rank, predicted, cell, slice, time, now) end
    return tally(PREDICTIONS + DUPLICATE, 1)
  end
  pass_on(at)
  if sample.level > 0 and now >= sample.lower_at then lower(now) end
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
  local details, is_kept = with_weight(relabel and {flags = CORRECTABLE} or nil, flags), true
  local era = era_of_label(now)
  local is_sampled = is_wide and (band(flags, FEEDBACK) ~= 0 or highest[era] > 0)
  if is_sampled and not has(details, HAS_WEIGHT) then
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
    local rise = math.max(level_of(details) - (details.match_level or 0), 0)
    emit(CORRECTION, details, truth, predicted, rise, cell, slice, since, details.label_time, now,
      previous, previous_time)
    details.match_level = level_of(details)
  end
  local entry =
    pack(ENTRY, state, stamp, deadline, since, its_timeout, truth, predicted, cell, slice)
  changed[key] = entry .. pack_details(details, state)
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
  local entry =
    pack(ENTRY, HELD, stamp, deadline, since, its_timeout, truth, predicted, cell, slice)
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
        local details = is_wide and with_weight(details_of_prediction(amount), flags) or nil
        rank = is_wide and band(flags, FEEDBACK) ~= 0 and (band(flags, UNDRAWN) == 0 and rank or -1)
        take_prediction(at, key, stored, details, rank, predicted, cell, slice, time, now)
      end
    else
      pass_on(at)
    end
  end
end
expire(sent_at, expiries_left)
