-- Returns the lease, the log's head, the next deadline and the time.

local head = state_numbers('head')
local lease, due = unpack(redis.call('HMGET', STATE, 'lease', 'due'))
return {lease or '', head, due or 'inf', redis.call('TIME')}
