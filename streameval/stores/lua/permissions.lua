-- Of the commands given, each with its arguments, returns those that this user may not run.

local forbidden = {}
for i = 2, redis.acl_check_cmd and #ARGV or 0 do -- Redis has been able to tell since 7.0
  local words = {}
  for word in string.gmatch(ARGV[i], '%S+') do words[#words + 1] = word == 'key' and STATE or word end
  if not redis.acl_check_cmd(unpack(words)) then forbidden[#forbidden + 1] = words[1] end
end
return forbidden
