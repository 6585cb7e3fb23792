# Every test uses Jitney as a host would: through the install tree, with the system's compilers making its input.

# Objects come from clang too. When it makes IR it must be no newer than the preferred back end, and the tests have a
# clang only for the oldest and the newest.
set(llvm 0)
set(clang clang-22)
if(llvm_major)
  set(llvm ${llvm_major})
  if(llvm_major LESS 22)
    set(clang clang-14)
  endif()
  ask_llvm_config(llvm_tools ${llvm_${llvm_major}_config} --bindir)
endif()

set(llvm_configs "")
foreach(major ${llvm_majors})
  string(APPEND llvm_configs "${major}=${llvm_${major}_config}:")
endforeach()
# The register allocator's output is checked wherever the baseline compiler runs.
set(environment JITNEY_CHECK_ALLOCATION=1)
set(programs_folder ${stage}/bin)
if(CMAKE_CROSSCOMPILING)
  include(support/emulation.cmake)
endif()
set(script_environment ${environment} PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR} JITNEY_BUILD=${PROJECT_BINARY_DIR} JITNEY_LLVM=${llvm}
                       CLANG=${clang} CPU=${CMAKE_SYSTEM_PROCESSOR} LLVM_CONFIGS=${llvm_configs})

set(CMAKE_CXX_STANDARD 17)
add_compile_options(-O1 -g -Wall -Wextra -Werror)
add_compile_definitions(_GNU_SOURCE JITNEY_LLVM=${llvm} CLANG="${clang}" JITNEY_VERSION="${PROJECT_VERSION}"
                        STAGE="${stage}" PROGRAMS="${programs_folder}" LLVM_TOOLS="${llvm_tools}")

add_library(test_support OBJECT support/test.c)
target_link_libraries(test_support Jitney::jitney -lpthread)

function(add_host_test source)
  cmake_path(GET source STEM name)
  add_executable(test_${name} ${source})
  target_include_directories(test_${name} PRIVATE .)
  target_link_libraries(test_${name} test_support ${ARGN})
  # JIT code calls the test's own functions.
  set_target_properties(test_${name} PROPERTIES ENABLE_EXPORTS ON)
  add_test(NAME ${name} COMMAND test_${name})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}")
endfunction()

function(add_script_test script)
  cmake_path(GET script STEM name)
  add_test(NAME ${name} COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${cases_of_${name}})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${script_environment}")
endfunction()

foreach(source
    capi/errors.c
    engine/host_context.c engine/registry.c
    tier/redirect.c tier/sources.c
    session/files.c session/lifetime.c session/limits.c session/listeners.c session/parallel.c
    session/preemption.c session/stress.c session/symbols.c session/threads.c
    ir/damage.c ir/own_ir.c
    executor/exceptions.cpp executor/remote.c executor/thread_locals.c
    memory/large_pages.c memory/memory.c memory/memory_manager.c)
  add_host_test(${source})
endforeach()
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_host_test(session/faults.c)
  add_host_test(link/reach.c)
else()
  add_host_test(link/reach_aarch64.c)
  add_host_test(memory/new_code.c -ldl)
endif()
if(llvm_major)
  foreach(source
      engine/engine.c
      tier/copies.c tier/default.c tier/lazy.c tier/profiles.c tier/repl.c tier/swap.c
      tier/tiering.c tier/tiering_hooks.c tier/tiering_versions.c
      compile/cache.c compile/compilers.c compile/controls.c compile/fatal.c compile/ir.c)
    add_host_test(${source} ${llvm_${llvm_major}_libraries})
    cmake_path(GET source STEM name)
    target_include_directories(test_${name} SYSTEM PRIVATE ${llvm_${llvm_major}_include_dir})
  endforeach()
  # By default these would seldom reach the back end.
  foreach(name ir parallel)
    add_test(NAME ${name}_with_llvm COMMAND test_${name})
    set_tests_properties(${name}_with_llvm PROPERTIES ENVIRONMENT "${environment};WITH_LLVM=1" LABELS "every_llvm;short")
  endforeach()
  add_host_test(capi/cpp_header.cpp)
  add_host_test(tier/disturbance.c)
  add_host_test(tier/isolation.c)
  add_host_test(tier/long_running.c)
endif()

foreach(script
    install/hosts.py install/installed.py install/packages.py
    capi/abi.py
    bin/command_line.py bin/own_process.py bin/runner.py
    session/messages.py session/tools.py
    compile/saved_code.py
    ir/checker.py ir/torture.py
    link/differential.py link/generated_programs.py link/objects.py link/real_programs.py link/torture_objects.py
    executor/admission.py executor/llvm_clients.py executor/wire.py)
  add_script_test(${script})
endforeach()

# These are worth repeating with each LLVM, and with none.
set_tests_properties(errors threads registry parallel limits command_line installed own_process saved_code hosts
                     own_ir damage PROPERTIES LABELS every_llvm)
if(llvm_major)
  file(GLOB baseline_tests RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS compile/baseline_*.py)
  foreach(script
      install/backends.py
      bin/exec.py
      mcjit/mcjit_conformance.py orc/orc_conformance.py
      tier/first_version.py tier/moved_loops.py tier/one_meaning.py tier/tiered_programs.py tier/tiered_suites.py
      tier/stored_code.py
      ${baseline_tests} compile/ir_constants.py compile/ir_meaning.py compile/tail_calls.py
      ir/readers.py)
    add_script_test(${script})
  endforeach()
  set_tests_properties(ir compilers copies lazy repl swap tiering tiering_hooks tiering_versions engine cache controls fatal
                       first_version moved_loops profiles one_meaning tiered_programs
                       mcjit_conformance orc_conformance baseline_operations baseline_calls baseline_conventions tail_calls
                       ir_meaning ir_constants backends PROPERTIES LABELS every_llvm)
  # For the majors between the oldest and the newest, these few reach most of a back end.
  set_property(TEST ir compilers lazy tiering engine controls fatal mcjit_conformance orc_conformance backends own_ir readers
               APPEND PROPERTY LABELS short)
endif()

if(NOT llvm_major)
  add_script_test(install/other_systems.py)
  set_tests_properties(packages other_systems PROPERTIES LABELS every_llvm)
endif()

# The examples are written for the default LLVM.
if(llvm_major EQUAL 22)
  add_script_test(install/cargo_users.py)
  add_script_test(install/examples.py)
  set_tests_properties(examples PROPERTIES RESOURCE_LOCK shared_memory)
endif()

# The compiler's suites again, on its code for AArch64. See support/cross.py.
if(llvm_major EQUAL 22 AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set(suites compile/cross_compiling compile/baseline_calls compile/baseline_control compile/baseline_expressions
             compile/baseline_vectors compile/baseline_vector_moves compile/baseline_vector_programs)
  if(DEFINED ENV{THOROUGH})
    list(APPEND suites compile/baseline_conventions compile/baseline_csmith compile/baseline_hardened
                       compile/baseline_operations compile/baseline_types ir/torture)
  endif()
  foreach(suite ${suites})
    cmake_path(GET suite STEM name)
    add_test(NAME ${name}_aarch64 COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/${suite}.py)
    set_tests_properties(${name}_aarch64 PROPERTIES ENVIRONMENT "${script_environment};JITNEY_TARGET=aarch64" TIMEOUT 7200)
  endforeach()
endif()

# scripts/wheel.sh builds these back ends.
if(llvm_majors STREQUAL "22;15;14")
  add_script_test(python/python_package.py)
  set_tests_properties(python_package PROPERTIES TIMEOUT 3600)
endif()

# Debian's PostgreSQL uses this LLVM.
if(14 IN_LIST llvm_majors)
  add_script_test(orc/postgresql.py)
endif()

# Its Mesa uses the first of these, and its Halide and Numba the second.
if(15 IN_LIST llvm_majors AND 14 IN_LIST llvm_majors)
  add_script_test(mcjit/mcjit_hosts.py)
  add_script_test(bin/exec_suites.py)
  set_tests_properties(exec_suites PROPERTIES TIMEOUT 3600)
endif()

# Its host takes long to compile, so 14 alone does not repeat it. lljit_hosts has that major's lli.
if(llvm_major GREATER 14)
  add_script_test(lljit/lljit_conformance.py)
  set_tests_properties(lljit_conformance PROPERTIES LABELS short TIMEOUT 3600)
endif()

# conda-forge's Gandiva uses this LLVM, which only a thorough run builds for.
if(llvm_major EQUAL 21)
  add_script_test(lljit/gandiva.py)
  set_tests_properties(gandiva PROPERTIES LABELS short)
endif()

if(22 IN_LIST llvm_majors AND 14 IN_LIST llvm_majors)
  add_script_test(lljit/lljit_hosts.py)
  set_tests_properties(lljit_hosts PROPERTIES TIMEOUT 3600)
  add_script_test(bin/exec_hosts.py)
endif()

# One makes shared-memory names, and the other checks that there are none.
set_tests_properties(wire llvm_clients PROPERTIES RESOURCE_LOCK shared_memory)

# The tests that scripts/test-aarch64.sh runs. The others need what QEMU lacks, or a tool that it does not install.
if(CMAKE_CROSSCOMPILING)
  add_script_test(executor/other_cpu.py)
  set_property(TEST reach_aarch64 new_code large_pages memory_manager redirect sources other_cpu
               APPEND PROPERTY LABELS emulated_short)
  # That case needs a process with no other thread, and QEMU has one of its own.
  add_test(NAME most_thread_locals COMMAND test_thread_locals --except a_donated_reserve_takes_what_every_thread_can_be_given)
  set_tests_properties(most_thread_locals PROPERTIES ENVIRONMENT "${environment}" LABELS emulated_short)
  # This CPU has neither LSE nor SVE, and the default one has both.
  add_test(NAME reach_on_armv8 COMMAND test_reach_aarch64)
  set_tests_properties(reach_on_armv8 PROPERTIES ENVIRONMENT "${environment};QEMU_CPU=cortex-a53" LABELS emulated_short)
  if(llvm_major)
    # These run in user mode, where the compilers are fast.
    set_property(TEST errors exceptions files host_context lifetime limits listeners parallel preemption registry stress symbols
                      threads lazy differential generated_programs moved_loops real_programs torture_objects
                 APPEND PROPERTY LABELS emulated)
    # These need a kernel, or start LLVM many times, which user mode would translate anew in each process.
    set_property(TEST memory remote thread_locals own_ir ir cache compilers controls engine repl swap tiering
                      own_process tools exec orc_conformance mcjit_conformance lljit_conformance postgresql
                 APPEND PROPERTY LABELS machine)
    set_tests_properties(differential mcjit_conformance orc_conformance own_process postgresql tools PROPERTIES TIMEOUT 7200)
  endif()
endif()
