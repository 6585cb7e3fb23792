cmake_minimum_required(VERSION 3.16)
project(Calculator LANGUAGES C CXX)

find_package(LLVM 22.1 REQUIRED CONFIG)
find_package(Jitney 1 REQUIRED)

add_executable(calculator calculator.cpp)
target_compile_features(calculator PRIVATE cxx_std_17)
target_include_directories(calculator SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(calculator LLVM Jitney::jitney)
