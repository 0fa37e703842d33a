-- Replaces the holders, and the service if one is given. Returns whether they were as expected.

local expected, holders, service = unpack(ARGV, 2)

local revision = state_numbers('revision')
if (redis.call('HGET', STATE, 'holders') or '') ~= expected then return 0 end
redis.call('HSET', STATE, 'holders', holders)
if service ~= '' then redis.call('HSET', STATE, 'service', service, 'revision', revision + 1) end
return 1
