/* Linked together with Lua, so that the whole interpreter is one JIT module. */
#include "lauxlib.h"
#include "lualib.h"

int selftest(void) {
  const char *script =
      "local function fib(n) return n < 2 and n or fib(n - 1) + fib(n - 2) end\n"
      "local words = {}\n"
      "for i = 1, 20000 do words[i] = ('w%d'):format(i * 7919 % 20011) end\n"
      "table.sort(words)\n"
      "local _, sevens = table.concat(words):gsub('7', '')\n"
      "return fib(27) == 196418 and words[1] == 'w1' and sevens > 7000";
  lua_State *state = luaL_newstate();
  luaL_openlibs(state);
  int right = luaL_dostring(state, script) == LUA_OK && lua_toboolean(state, -1);
  lua_close(state);
  return !right;
}
