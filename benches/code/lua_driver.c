/* Calls, arithmetic, tables, strings and garbage, in about equal parts. */
#include "lauxlib.h"
#include "lualib.h"
#include "timer.h"

static const char script[] =
    "local function fib(n) return n < 2 and n or fib(n - 1) + fib(n - 2) end\n"
    "assert(fib(24) == 46368)\n"

    "local sum = 0.0\n"
    "for i = 1, 200000 do sum = sum + 1 / (i * i) end\n"
    "assert(math.abs(sum - math.pi ^ 2 / 6) < 1e-5)\n"

    "local composite, primes = {}, 0\n"
    "for i = 1, 100000 do composite[i] = false end\n"
    "for i = 2, 100000 do\n"
    "  if not composite[i] then\n"
    "    primes = primes + 1\n"
    "    for multiple = i * i, 100000, i do composite[multiple] = true end\n"
    "  end\n"
    "end\n"
    "assert(primes == 9592)\n"

    "local words = {}\n"
    "for i = 0, 4999 do words[i + 1] = ('w%d'):format(i * 7919 % 5000) end\n"
    "table.sort(words)\n"
    "local _, sevens = table.concat(words):gsub('7', '')\n"
    "assert(words[1] == 'w0' and words[5000] == 'w999' and sevens == 1500)\n"

    "local Tree = {}\n"
    "Tree.__index = Tree\n"
    "local function grow(depth)\n"
    "  return setmetatable(depth > 0 and {left = grow(depth - 1), right = grow(depth - 1)} or {}, Tree)\n"
    "end\n"
    "function Tree:size() return self.left and 1 + self.left:size() + self.right:size() or 1 end\n"
    "for _ = 1, 8 do assert(grow(10):size() == 2047) end\n";

static lua_State *state;

void prepare(const char *name) {
  state = luaL_newstate();
  require(state != NULL, name);
  luaL_openlibs(state);
}

void step(void) {
  if (luaL_dostring(state, script)) require(0, lua_tostring(state, -1));
}

void check(void) { require(lua_gettop(state) == 0, "the stack is empty"); }
