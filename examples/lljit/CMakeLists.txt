cmake_minimum_required(VERSION 3.16)
project(LljitWithJitneyMemory LANGUAGES C CXX)

find_package(LLVM 22.1 REQUIRED CONFIG)
find_package(Jitney 1 REQUIRED)

add_executable(lljit lljit.cpp)
target_compile_features(lljit PRIVATE cxx_std_17)
target_include_directories(lljit SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(lljit LLVM Jitney::jitney)
