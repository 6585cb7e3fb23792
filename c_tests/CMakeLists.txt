# Every test uses Jitney as a host would: through the install tree, with the system's compilers making its input.

# Objects come from clang too. It must match Jitney's LLVM when it makes IR.
if(JITNEY_LLVM)
  set(llvm ${JITNEY_LLVM})
  set(clang clang-${JITNEY_LLVM})
else()
  set(llvm 0)
  set(clang clang-22)
endif()

set(CMAKE_CXX_STANDARD 17)
add_compile_options(-O1 -g -Wall -Wextra -Werror)
add_compile_definitions(_GNU_SOURCE JITNEY_LLVM=${llvm} CLANG="${clang}" JITNEY_VERSION="${PROJECT_VERSION}"
                        STAGE="${stage}")

add_library(test_support OBJECT support/test.c)
target_link_libraries(test_support Jitney::jitney -lpthread)

function(add_host_test source)
  cmake_path(GET source STEM name)
  add_executable(test_${name} ${source})
  target_link_libraries(test_${name} test_support ${ARGN})
  # JIT code calls the test's own functions.
  set_target_properties(test_${name} PROPERTIES ENABLE_EXPORTS ON)
  add_test(NAME ${name} COMMAND test_${name})
endfunction()

function(add_script_test name)
  add_test(NAME ${name} COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/${name}.py)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "JITNEY_BUILD=${PROJECT_BINARY_DIR};JITNEY_LLVM=${llvm};CLANG=${clang}")
endfunction()

foreach(source symbols.c lifetime.c memory.c reach.c errors.c threads.c thread_locals.c exceptions.cpp memory_manager.c
               remote.c listeners.c files.c redirect.c registry.c host_context.c sources.c parallel.c
               limits.c faults.c stress.c preemption.c)
  add_host_test(${source})
endforeach()
if(JITNEY_LLVM)
  foreach(name ir compilers lazy swap tiering tiering_hooks tiering_versions engine cache controls fatal)
    add_host_test(${name}.c ${JITNEY_LLVM_LIBRARIES})
    target_include_directories(test_${name} SYSTEM PRIVATE ${JITNEY_LLVM_INCLUDE_DIR})
  endforeach()
  add_host_test(cpp_header.cpp)
endif()

foreach(name command_line differential generated_programs real_programs installed wire llvm_clients tools runner
             saved_code hosts abi admission packages objects own_process)
  add_script_test(${name})
endforeach()

# These are worth repeating with each LLVM, and with none.
set_tests_properties(errors threads registry parallel limits command_line installed own_process saved_code hosts
                     PROPERTIES LABELS every_llvm)
if(JITNEY_LLVM)
  foreach(name orc_conformance baseline_operations baseline_control baseline_calls baseline_conventions
               baseline_coverage tail_calls ir_meaning ir_constants tiered_programs)
    add_script_test(${name})
  endforeach()
  set_tests_properties(ir compilers lazy swap tiering tiering_hooks tiering_versions engine cache controls fatal
                       tiered_programs orc_conformance baseline_operations baseline_calls baseline_conventions tail_calls
                       ir_meaning ir_constants PROPERTIES LABELS every_llvm)
endif()

if(NOT JITNEY_LLVM)
  set_tests_properties(packages PROPERTIES LABELS every_llvm)
endif()

# The examples are written for the default LLVM.
if(JITNEY_LLVM EQUAL 22)
  add_script_test(examples)
  set_tests_properties(examples PROPERTIES RESOURCE_LOCK shared_memory)
endif()

# Debian's PostgreSQL uses this LLVM.
if(JITNEY_LLVM EQUAL 14)
  add_script_test(postgresql)
  set_tests_properties(postgresql PROPERTIES LABELS every_llvm)
endif()

# One makes shared-memory names, and the other checks that there are none.
set_tests_properties(wire llvm_clients PROPERTIES RESOURCE_LOCK shared_memory)
