# What the tests need when they are built for another CPU. They run in one of two ways.
#
# Under QEMU's user mode, the names that they know the toolchain by lead to the cross toolchain, which is fast. A program
# cannot start another there, so each of Jitney's is behind a script, and the variable EMULATOR says what runs it.
#
# On an emulated machine (machine.sh) CTest itself runs there, with the native toolchain, and nothing is different.

set(programs_folder ${PROJECT_BINARY_DIR}/emulation)
set(triple ${CMAKE_SYSTEM_PROCESSOR}-linux-gnu)
set(EMULATED_ROOT /usr/${triple} CACHE PATH "Where emulated programs find their shared libraries")
set(NATIVE_JITNEY "" CACHE FILEPATH "A jitney program for this machine")
set(EMULATED_RUSTC "" CACHE FILEPATH "A rustc that compiles for that CPU")

function(write_wrapper name command)
  file(CONFIGURE OUTPUT ${programs_folder}/${name} CONTENT "#!/bin/sh\nexec ${command} \"$@\"\n" @ONLY)
  file(CHMOD ${programs_folder}/${name} PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
endfunction()

foreach(tool ar as ld nm objcopy strip)
  write_wrapper(${tool} ${triple}-${tool})
endforeach()
set(libraries ${EMULATED_ROOT}/usr/lib/${triple})
set(search "-idirafter '${EMULATED_ROOT}/usr/include' -idirafter '${EMULATED_ROOT}/usr/include/${triple}'")
foreach(driver gcc g++)
  write_wrapper(${driver} "${triple}-${driver} ${search} '-B${libraries}' -Wl,--allow-shlib-undefined")
endforeach()
foreach(driver clang-14 clang-22 clang++-22)
  write_wrapper(${driver} "/usr/bin/${driver} --target=${triple} -Qunused-arguments '-L${libraries}' '-L${EMULATED_ROOT}/lib/${triple}'")
endforeach()
write_wrapper(emulate "$EMULATOR")
foreach(program ${programs})
  write_wrapper(${program} "$EMULATOR '${stage}/bin/${program}'")
endforeach()
if(EMULATED_RUSTC)
  write_wrapper(rustc "'${EMULATED_RUSTC}'")
endif()
if(llvm_major)
  write_wrapper(llvm-jitlink-executor-22 "$EMULATOR '${llvm_tools}/llvm-jitlink-executor'")
  set(llvm_tools /usr/lib/llvm-${llvm_major}/bin)
endif()

list(JOIN CMAKE_C_IMPLICIT_LINK_DIRECTORIES : library_path)
file(CONFIGURE OUTPUT ${programs_folder}/environment.cmake CONTENT [[
set(ENV{LSAN_OPTIONS} detect_leaks=0:malloc_context_size=1)
if(NOT DEFINED ENV{ON_EMULATED_MACHINE})
  set(ENV{PATH} "@programs_folder@:$ENV{PATH}")
  set(ENV{EMULATOR} "@CMAKE_CROSSCOMPILING_EMULATOR@")
  set(ENV{NATIVE_JITNEY} "@NATIVE_JITNEY@")
  set(ENV{QEMU_LD_PREFIX} "@EMULATED_ROOT@")
  set(ENV{LIBRARY_PATH} "@library_path@:@libraries@:@EMULATED_ROOT@/lib/@triple@")
endif()
]] @ONLY)
set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${programs_folder}/environment.cmake)
set(CMAKE_CROSSCOMPILING_EMULATOR ${programs_folder}/emulate)

# The whole of these suites would take hours.
set(cases_of_exec -k however -k both_apis -k test_the_compiler -k test_perf -k interposed -k exit_status)
set(cases_of_generated_programs 1)
set(cases_of_lljit_conformance -k traces -k every_linker -k cached_object -k perf_sees -k jitney_exec)
set(cases_of_own_process -k bump -k collector -k from_an_archive -k loader_knows -k thread_locals -k wrappers)
set(cases_of_postgresql -k aggregates -k optimization_and_inlining)
set(cases_of_real_programs -k sqlite_as_an_object -k debians_archive -k rust_as -k each_way -k scripts_as -k toolchain)
set(cases_of_tools -k breakpoints -k step_enters -k samples_get -k jitdump_gives)
