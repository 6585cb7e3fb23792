// The C++ header.
#include <jitney.hpp>

#include <iostream>

int main() {
  const char *ir = "define i32 @square(i32 %x) { %y = mul i32 %x, %x  ret i32 %y }";
  try {
    jitney::Session session;
    session.main_library().add(ir);
    std::cout << session.main_library().lookup<int(int)>("square")(7) << '\n';
  } catch (const jitney::Error &error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
