-- Appends a notice, unless another instance has just said much the same. When a
-- provider fails, every instance sees it at once, and each would tell them all.
--
-- KEYS: the stream, and the gate's last notice.
-- ARGV: the notice, its kind, its wait in ms, how much later its end must be to
--       be news, the stream's length, and the stream's life in ms.
local time = redis.call('TIME')
local ends = time[1] * 1000 + math.floor(time[2] / 1000) + ARGV[3]
local last = redis.call('HMGET', KEYS[2], 'kind', 'ends')
if last[1] == ARGV[2] and ends <= last[2] + ARGV[4] then
  return 0
end
redis.call('HSET', KEYS[2], 'kind', ARGV[2], 'ends', ends)
redis.call('PEXPIRE', KEYS[2], 1000)
redis.call('XADD', KEYS[1], 'MAXLEN', '~', ARGV[5], '*', 'json', ARGV[1])
redis.call('PEXPIRE', KEYS[1], ARGV[6])
return 1
