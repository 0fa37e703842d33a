-- Returns the holders of the service's arguments, and the time in seconds.

state_numbers('head')
return {redis.call('HGET', STATE, 'holders') or '', redis.call('TIME')[1]}
