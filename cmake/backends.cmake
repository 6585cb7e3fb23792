# Builds a back end for each of llvm_majors into lib/jitney, and keeps its archive as backends/llvm-MAJOR.a. The target
# jitney_backends stands for all.

# src/compile/llvm/loading.rs reads this list.
set(listed "")
foreach(major ${llvm_majors})
  string(APPEND listed "${major} ${llvm_${major}_shared}\n")
endforeach()
file(CONFIGURE OUTPUT ${stage}/lib/jitney/backends CONTENT "${listed}")
file(GLOB unwanted ${stage}/lib/jitney/llvm-*.so)

set(backends ${PROJECT_BINARY_DIR}/backends)
file(MAKE_DIRECTORY ${backends})
# Cargo locks its folder, so with one of their own the back ends are built while the core is.
set(backend_target_dir ${JITNEY_CARGO_TARGET_DIR}/llvm)

add_custom_target(jitney_backends)
set(previous "")
foreach(major ${llvm_majors})
  set(archive ${backends}/llvm-${major}.a)
  set(library ${stage}/lib/jitney/llvm-${major}.so)
  list(REMOVE_ITEM unwanted ${library})
  # llvm-sys names its variable after the first release of a major, which has been N.1 since 18.
  if(major LESS 18)
    set(release ${major}0)
  else()
    set(release ${major}1)
  endif()
  add_custom_target(jitney_archive_${major}
    COMMAND ${CMAKE_COMMAND} -E env JITNEY_LLVM_CONFIG=${llvm_${major}_config}
            LLVM_SYS_${release}_PREFIX=${llvm_${major}_prefix}
            ${cargo_build} --package jitney-llvm --no-default-features --features llvm${major}
            --target-dir ${backend_target_dir}
    COMMAND ${CMAKE_COMMAND} -E copy_if_different ${backend_target_dir}/${cargo_output}/libjitney_llvm.a ${archive}
    BYPRODUCTS ${archive}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
    VERBATIM)
  # Cargo gives each archive the same name, so they take turns.
  if(previous)
    add_dependencies(jitney_archive_${major} ${previous})
  endif()
  set(previous jitney_archive_${major})

  set(libraries ${llvm_${major}_libraries})
  if(SKBUILD AND llvm_${major}_shared)
    # A wheel may depend on nothing but the system's basic libraries. To the loader, an auxiliary one is optional.
    cmake_path(GET llvm_${major}_shared FILENAME llvm_name)
    list(FILTER libraries INCLUDE REGEX "^-")
    list(APPEND libraries -Wl,--auxiliary=${llvm_name},-z,undefs)
  endif()
  set(allocator ${PROJECT_SOURCE_DIR}/src/llvm/allocator.c)
  set(exports ${PROJECT_SOURCE_DIR}/cmake/backend-exports.map)
  add_custom_command(OUTPUT ${library}
    COMMAND ${link_shared} -o ${library} -O2 -fPIC ${allocator} -Wl,--undefined=jitney_llvm_backend ${archive}
            -Wl,--as-needed ${libraries} ${system_libraries} -Wl,--version-script=${exports}
    DEPENDS jitney_archive_${major} ${archive} ${allocator} ${exports}
    VERBATIM)
  add_custom_target(jitney_backend_${major} DEPENDS ${library})
  add_dependencies(jitney_backends jitney_backend_${major})
endforeach()
if(unwanted)
  file(REMOVE ${unwanted})
endif()
