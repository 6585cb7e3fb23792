# A toolchain file for building Jitney for AArch64 on another CPU, with Debian's g++-aarch64-linux-gnu and a Rust that has
# the standard library for that target. To run the tests, also give CMAKE_CROSSCOMPILING_EMULATOR.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
