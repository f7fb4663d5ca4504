-- Runs a list of steps on the counters KEYS[2], KEYS[3]... as one atomic change.
--
-- ARGV[3] is the time of the last loss of data that the host knows of, and
-- ARGV[4] the steps, as server.go packs them. For each step the reply has 1 if
-- it was granted, and then what is used and the wait of each of its meters.

if lost ~= tonumber(ARGV[3]) then return reply end -- the host must work the steps out again

local TAKE, LOOK, REFUND, CHARGE_LATE = 0, 1, 2, 3
local steps, position = ARGV[4], 1
local claims, replied = {}, #reply -- the claims' tables serve every step, since making one is slow

-- readClaims reads one claim for each limit of each of the step's counters.
local function readClaims(size)
  local first = 1
  for i = 1, size do
    local c, counter, debt, following = claims[i] or {}
    counter, following, c.n, c.room, c.allowed, c.count, c.period, c.burst, c.interval, debt, position = unpack('<dddddddddd', steps, position)
    claims[i], c.counter, c.debt, c.wait = c, KEYS[counter], debt > 0, 0
    if following == 0 then
      place(claims, first, i)
      first = i + 1
    end
  end
end

while position <= #steps do
  local verb, at, size
  verb, at, size, position = unpack('<ddd', steps, position)
  readClaims(size)
  local granted = verb ~= LOOK
  for i = 1, (verb == TAKE or verb == LOOK) and size or 0 do
    local c = claims[i]
    c.wait = wait(c.meter, c)
    granted = granted and c.wait == 0 and (c.debt or taken[c.key] + c.n <= c.allowed)
  end
  replied = replied + 1
  reply[replied] = granted and 1 or 0
  for i = 1, size do
    local c = claims[i]
    if granted then
      if verb == REFUND then
        refund(c.meter, c, at)
      else
        charge(c.meter, c, verb == CHARGE_LATE and min(at, now) or now)
        taken[c.key] = taken[c.key] + c.n
      end
      keep(c)
    elseif verb == TAKE then
      adoptLimits(c)
    end
    reply[replied + 1], reply[replied + 2] = c.meter.used, c.wait
    replied = replied + 2
  end
end

saveChanges()
return reply
