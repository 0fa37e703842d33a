-- Returns the next cursor, and some of the store's fields with their values.

if not store_exists() then return {'0', {}} end
return redis.call('HSCAN', STORE, ARGV[2], 'COUNT', 100)
