-- Gives a monitor the schema and the epoch of a later version, and logs that.

local name, schema, new_epoch, entry = unpack(ARGV, 2)

local head = state_numbers('head')
redis.call('HSET', STATE, 'epoch', new_epoch, 'schema', schema, log_field(head + 1), entry,
  'head', head + 1)
redis.call('HSET', STORE, 'monitor:' .. name, schema)
return 1
