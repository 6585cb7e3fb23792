# A project outside Jitney's, which uses an install. ../installed.py builds it.
cmake_minimum_required(VERSION 3.16)
project(Host LANGUAGES C)

find_package(Jitney 1 REQUIRED)
add_compile_options(-Wall -Wextra -Werror)

add_executable(shared_host host.c)
target_link_libraries(shared_host Jitney::jitney)

add_executable(static_host host.c)
target_link_libraries(static_host Jitney::static)
