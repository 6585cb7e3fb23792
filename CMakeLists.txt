# Cargo builds the code. This project arranges the result as an install tree in build/stage, tests that tree, and
# installs it.
cmake_minimum_required(VERSION 3.21)

set_property(DIRECTORY PROPERTY CMAKE_CONFIGURE_DEPENDS Cargo.toml)
file(STRINGS Cargo.toml version_line REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(Jitney VERSION ${version} LANGUAGES C CXX)

set(JITNEY_LLVM "" CACHE STRING
    "The majors of LLVM to build back ends for, the preferred one first, or OFF. By default the newest that is found")
set(JITNEY_LLVM_CONFIG "" CACHE STRING "The llvm-config of each LLVM that is not on the PATH")
option(JITNEY_BUILD_TESTS "Build the C tests" ${PROJECT_IS_TOP_LEVEL})
set(JITNEY_CARGO_TARGET_DIR ${PROJECT_BINARY_DIR}/cargo CACHE PATH "Where Cargo keeps what it builds")

find_program(JITNEY_CARGO cargo HINTS $ENV{HOME}/.cargo/bin REQUIRED)
include(cmake/llvm.cmake)

set(cargo_build ${JITNEY_CARGO} build --release --locked)
set(cargo_output release)
if(CMAKE_CROSSCOMPILING)
  set(rust_target ${CMAKE_SYSTEM_PROCESSOR}-unknown-linux-gnu)
  list(APPEND cargo_build --target ${rust_target} --config "target.${rust_target}.linker='${CMAKE_C_COMPILER}'")
  set(cargo_output ${rust_target}/release)
endif()

set(stage ${PROJECT_BINARY_DIR}/stage)
set(built ${JITNEY_CARGO_TARGET_DIR}/${cargo_output})
set(soname libjitney.so.${PROJECT_VERSION_MAJOR})
set(shared_library libjitney.so.${PROJECT_VERSION})
set(programs jitney jitney-executor)

set(system_libraries -lgcc_s -lpthread -ldl -lrt -lm)
# What the static library leaves for its user's link.
set(static_dependencies ${llvm_${llvm_major}_libraries} ${system_libraries})
list(JOIN static_dependencies " " static_dependency_flags)

include(CMakePackageConfigHelpers)
file(GLOB headers include/*)
foreach(header ${headers})
  cmake_path(GET header FILENAME name)
  configure_file(${header} ${stage}/include/${name} COPYONLY)
endforeach()
configure_file(cmake/JitneyConfig.cmake.in ${stage}/lib/cmake/Jitney/JitneyConfig.cmake @ONLY)
configure_file(cmake/jitney.pc.in ${stage}/lib/pkgconfig/jitney.pc @ONLY)
write_basic_package_version_file(${stage}/lib/cmake/Jitney/JitneyConfigVersion.cmake COMPATIBILITY SameMajorVersion)
file(CREATE_LINK ${shared_library} ${stage}/lib/${soname} SYMBOLIC)
file(CREATE_LINK ${soname} ${stage}/lib/libjitney.so SYMBOLIC)
file(MAKE_DIRECTORY ${stage}/bin)

# Cargo cannot give symbols a version, so the shared libraries are linked here, from static ones.
set(link_shared ${CMAKE_C_COMPILER} -shared
    -Wl,--gc-sections,--no-undefined,--no-undefined-version,--strip-debug,-Bsymbolic,-z,nodelete,-z,now,-z,noexecstack)

include(cmake/backends.cmake)

# The core is the same for every LLVM, and for none.
list(TRANSFORM programs PREPEND ${built}/ OUTPUT_VARIABLE built_programs)
set(linked ${PROJECT_BINARY_DIR}/linked)
file(MAKE_DIRECTORY ${linked})
add_custom_target(jitney_core
  COMMAND ${cargo_build} -p jitney -p jitney-mcjit -p jitney-orc --target-dir ${JITNEY_CARGO_TARGET_DIR}
  COMMAND ${link_shared} -o ${linked}/${shared_library}
          -Wl,--whole-archive ${built}/libjitney.a -Wl,--no-whole-archive,--as-needed ${system_libraries}
          -Wl,--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map,-soname,${soname}
  COMMAND ${CMAKE_COMMAND} -E copy_if_different ${linked}/${shared_library} ${stage}/lib
  COMMAND ${CMAKE_COMMAND} -E copy_if_different ${built}/libjitney.a ${linked}
  COMMAND ${CMAKE_COMMAND} -E copy_if_different ${built_programs} ${stage}/bin
  BYPRODUCTS ${stage}/lib/${shared_library} ${linked}/libjitney.a
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  USES_TERMINAL VERBATIM)

set(targets Jitney::jitney Jitney::static)
set(static_backend "")
if(llvm_major)
  # The exports have no version, since the loader ignores a preloaded symbol with another than the host asks for.
  add_custom_command(TARGET jitney_core POST_BUILD
    COMMAND ${link_shared} -o ${linked}/libjitney-orc.so -O2 -fPIC -fvisibility=hidden -Wall -Wextra -Werror
            ${PROJECT_SOURCE_DIR}/src/preload/binding.c ${PROJECT_SOURCE_DIR}/src/preload/lljit.c
            -Wl,--whole-archive ${built}/libjitney_orc.a -Wl,--no-whole-archive,--as-needed ${system_libraries}
            -Wl,--version-script=${PROJECT_SOURCE_DIR}/cmake/orc-exports.map,-soname,libjitney-orc.so
    COMMAND ${CMAKE_COMMAND} -E copy_if_different ${linked}/libjitney-orc.so ${stage}/lib
    BYPRODUCTS ${stage}/lib/libjitney-orc.so
    VERBATIM)
  add_custom_command(TARGET jitney_core POST_BUILD
    COMMAND ${link_shared} -o ${linked}/libjitney-mcjit.so -O2 -fPIC -fvisibility=hidden -Wall -Wextra -Werror
            ${PROJECT_SOURCE_DIR}/src/preload/binding.c ${PROJECT_SOURCE_DIR}/src/preload/mcjit.c
            -Wl,--whole-archive ${built}/libjitney_mcjit.a -Wl,--no-whole-archive,--as-needed ${system_libraries}
            -Wl,--version-script=${PROJECT_SOURCE_DIR}/cmake/mcjit-exports.map,-soname,libjitney-mcjit.so,--build-id
    COMMAND ${CMAKE_COMMAND} -E copy_if_different ${linked}/libjitney-mcjit.so ${stage}/lib
    BYPRODUCTS ${stage}/lib/libjitney-mcjit.so
    VERBATIM)
  list(APPEND targets Jitney::orc Jitney::mcjit)

  # What `jitney exec` preloads.
  file(GLOB preload_files CONFIGURE_DEPENDS src/preload/*)
  file(GLOB preload_sources src/preload/*.c)
  add_custom_command(OUTPUT ${stage}/lib/jitney/preload.so
    COMMAND ${link_shared} -o ${stage}/lib/jitney/preload.so -O2 -fPIC -fvisibility=hidden -Wall -Wextra -Werror
            ${preload_sources} -Wl,--as-needed -ldl -Wl,--version-script=${PROJECT_SOURCE_DIR}/cmake/preload-exports.map
    DEPENDS ${preload_files} cmake/preload-exports.map
    VERBATIM)
  add_custom_target(jitney_preload DEPENDS ${stage}/lib/jitney/preload.so)
  add_dependencies(jitney_backends jitney_preload)

  set(static_backend ${backends}/llvm-${llvm_major}.a)
endif()

set(archiver ${PROJECT_SOURCE_DIR}/cmake/static-library.cmake)
add_custom_command(OUTPUT ${stage}/lib/libjitney.a
  COMMAND ${CMAKE_COMMAND} -DAR=${CMAKE_AR} -DNM=${CMAKE_NM} -DOBJCOPY=${CMAKE_OBJCOPY}
          -DCORE=${linked}/libjitney.a -DBACKEND=${static_backend} -DOUTPUT=${stage}/lib/libjitney.a
          -P ${archiver}
  DEPENDS ${linked}/libjitney.a ${static_backend} ${stage}/lib/jitney/backends ${archiver}
  VERBATIM)
add_custom_target(jitney_build ALL DEPENDS ${stage}/lib/libjitney.a)
add_dependencies(jitney_build jitney_core jitney_backends)

include(${stage}/lib/cmake/Jitney/JitneyConfig.cmake)
foreach(target ${targets})
  set_target_properties(${target} PROPERTIES IMPORTED_GLOBAL TRUE)
  add_dependencies(${target} jitney_build)
endforeach()

install(DIRECTORY ${stage}/ DESTINATION . USE_SOURCE_PERMISSIONS)
install(FILES CHANGELOG.md LICENSE README.md DESTINATION share/doc/jitney)
install(DIRECTORY docs examples DESTINATION share/doc/jitney PATTERN __pycache__ EXCLUDE)
if(PROJECT_IS_TOP_LEVEL)
  include(cmake/packages.cmake)
endif()

# pip sets this, through pyproject.toml.
if(SKBUILD)
  add_subdirectory(python)
endif()

if(JITNEY_BUILD_TESTS)
  enable_testing()
  add_subdirectory(c_tests)
  add_subdirectory(benches EXCLUDE_FROM_ALL)
endif()
