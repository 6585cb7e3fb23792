# A project outside Jitney's, which uses an install or fetches the source. installed.py and packages.py build it.
cmake_minimum_required(VERSION 3.16)
project(Host LANGUAGES C)

if(JITNEY_REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(Jitney GIT_REPOSITORY ${JITNEY_REPOSITORY} GIT_TAG main)
  FetchContent_MakeAvailable(Jitney)
else()
  find_package(Jitney 1 REQUIRED)
endif()
add_compile_options(-Wall -Wextra -Werror)

add_executable(shared_host host.c)
target_link_libraries(shared_host Jitney::jitney)

add_executable(static_host host.c)
target_link_libraries(static_host Jitney::static)
