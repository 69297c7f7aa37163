-- Adds one instance's loads to this second's sums, and returns the last second's.
-- Its cost follows the number of targets, and not the number of instances.
--
-- KEYS: the instances, then a ring of three hashes of sums.
-- ARGV: the instance, the last second it reported in, the silence in ms that
--       makes it dead, then pairs of a field and an amount.
local time = redis.call('TIME')
local second = tonumber(time[1])
local millis = math.floor(time[2] / 1000)
local now, silence = second * 1000 + millis, tonumber(ARGV[3])

redis.call('ZADD', KEYS[1], now, ARGV[1])
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now - silence)
redis.call('ZREMRANGEBYSCORE', KEYS[1], now + silence, '+inf') -- the clock was set back
redis.call('PEXPIRE', KEYS[1], silence)

local function sums(at)
  local key = KEYS[2 + at % 3]
  if tonumber(redis.call('HGET', key, 'second')) ~= at then
    redis.call('DEL', key)
    redis.call('HSET', key, 'second', at)
    redis.call('PEXPIRE', key, silence)
  end
  return key
end

local current, fresh = sums(second), tonumber(ARGV[2]) ~= second
if fresh then
  redis.call('HINCRBY', current, 'reporting', 1)
end
local fields = {'reporting'}
for i = 4, #ARGV, 2 do
  fields[#fields + 1] = ARGV[i]
  if fresh and ARGV[i + 1] ~= '0' then
    redis.call('HINCRBY', current, ARGV[i], ARGV[i + 1])
  end
end

local reply = {second, millis, redis.call('ZCARD', KEYS[1])}
for _, sum in ipairs(redis.call('HMGET', sums(second - 1), unpack(fields))) do
  reply[#reply + 1] = tonumber(sum) or 0
end
return reply
