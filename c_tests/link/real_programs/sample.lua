local function primes(limit)
  return coroutine.wrap(function()
    local composite = {}
    for n = 2, limit do
      if not composite[n] then
        coroutine.yield(n)
        for multiple = n * n, limit, n do composite[multiple] = true end
      end
    end
  end)
end

local count = 0
for _ in primes(100000) do count = count + 1 end
io.stdout:write(_VERSION, " counts ", count, " primes\n")

local words = {}
for word in ("the quick brown fox"):gmatch("%a+") do words[#words + 1] = word:upper() end
table.sort(words)
print(table.concat(words, ","), ("%.4f"):format(math.sin(1)), utf8.len("naïve"), io.read("l"))
print(select(2, pcall(error, {code = 7})).code, load(string.dump(function() return 2 ^ 10 end))())
