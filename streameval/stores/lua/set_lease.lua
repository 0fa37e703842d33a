-- Replaces the lease. Returns whether it was as expected.

state_numbers('head')
if (redis.call('HGET', STATE, 'lease') or '') ~= ARGV[2] then return 0 end
redis.call('HSET', STATE, 'lease', ARGV[3])
return 1
