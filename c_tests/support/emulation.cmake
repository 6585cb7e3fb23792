# What the tests need when they are built for another CPU and run under QEMU. The names that they know the toolchain by
# lead to the cross toolchain, and since an emulated program cannot start another, each of Jitney's is behind a script.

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
  write_wrapper(${driver} "/usr/bin/${driver} --target=${triple}")
endforeach()
foreach(program ${programs})
  write_wrapper(${program} "'${CMAKE_CROSSCOMPILING_EMULATOR}' '${stage}/bin/${program}'")
endforeach()

if(EMULATED_RUSTC)
  write_wrapper(rustc "'${EMULATED_RUSTC}'")
endif()
if(llvm_major)
  write_wrapper(llvm-jitlink-executor-22 "'${CMAKE_CROSSCOMPILING_EMULATOR}' '${llvm_tools}/llvm-jitlink-executor'")
  set(llvm_tools /usr/lib/llvm-${llvm_major}/bin)
endif()

add_compile_definitions(EMULATED)
list(JOIN CMAKE_C_IMPLICIT_LINK_DIRECTORIES : library_path)
list(APPEND environment PATH=${programs_folder}:$ENV{PATH} EMULATOR=${CMAKE_CROSSCOMPILING_EMULATOR} NATIVE_JITNEY=${NATIVE_JITNEY}
                        LSAN_OPTIONS=detect_leaks=0 QEMU_LD_PREFIX=${EMULATED_ROOT} LIBRARY_PATH=${library_path}:${libraries})
