-- Finds a monitor or, given a schema, creates it. Returns the service's revision, the store's id,
-- and the monitor's epoch, schema and service.

local name, schema, service, new_id, new_epoch = unpack(ARGV, 2)

local exists = store_exists()
check_types()
local epoch, stored_schema = unpack(redis.call('HMGET', STATE, 'epoch', 'schema'))
if not (epoch and stored_schema) and redis.call('EXISTS', STATE) == 1 then
  error('STREAMEVAL_FOREIGN')
end
if not (epoch and exists) and schema == '' then error('STREAMEVAL_VANISHED') end
local id = redis.call('HGET', STORE, 'id')
if exists and not id then error('STREAMEVAL_CORRUPT id') end

if not exists then
  id = new_id
  redis.call('HSET', STORE, 'format', STORE_VERSION, 'id', id)
end
if not epoch then
  epoch, stored_schema = new_epoch, schema
  redis.call('HSET', STATE, 'epoch', epoch, 'schema', schema, 'service', service, 'due', 'inf')
  redis.call('UNLINK', unpack(KEYS, 3)) -- whatever outlived an earlier state
end
if redis.call('HGET', STORE, 'monitor:' .. name) ~= stored_schema then
  redis.call('HSET', STORE, 'monitor:' .. name, stored_schema)
end
local revision, stored_service = unpack(redis.call('HMGET', STATE, 'revision', 'service'))
revision = tonumber(revision or 0) or error('STREAMEVAL_CORRUPT revision')
return {revision, id, epoch, stored_schema, stored_service or ''}
