# What the wheel has beside the Python sources. Its folder `jitney` is laid out like an install of Jitney.

find_package(Python 3.9 REQUIRED COMPONENTS Interpreter Development.Module)

file(GLOB native_sources CONFIGURE_DEPENDS native/*.c)
add_library(jitney_native MODULE ${native_sources})
target_include_directories(jitney_native SYSTEM PRIVATE ${Python_INCLUDE_DIRS})
set_target_properties(jitney_native PROPERTIES PREFIX "" OUTPUT_NAME _native.abi3 C_VISIBILITY_PRESET hidden
                      INTERPROCEDURAL_OPTIMIZATION ON INSTALL_RPATH $ORIGIN/lib)

add_executable(jitney_helper helper.c)
set_target_properties(jitney_helper PROPERTIES OUTPUT_NAME jitney INSTALL_RPATH $ORIGIN/../lib)

add_custom_target(jitney_python)
foreach(target jitney_native jitney_helper)
  target_include_directories(${target} PRIVATE ${stage}/include)
  target_compile_options(${target} PRIVATE -Wall -Wextra $<$<BOOL:$ENV{CI}>:-Werror>)
  target_link_libraries(${target} PRIVATE ${stage}/lib/${shared_library} ${CMAKE_DL_LIBS})
  add_dependencies(${target} jitney_core)
  add_dependencies(jitney_python ${target})
endforeach()
add_dependencies(jitney_python jitney_backends)

install(TARGETS jitney_native DESTINATION jitney COMPONENT python)
install(TARGETS jitney_helper DESTINATION jitney/bin COMPONENT python)
install(PROGRAMS ${stage}/bin/jitney-executor DESTINATION jitney/bin COMPONENT python)
# A wheel has no symbolic links.
install(PROGRAMS ${stage}/lib/${shared_library} DESTINATION jitney/lib RENAME ${soname} COMPONENT python)
install(DIRECTORY ${stage}/lib/jitney DESTINATION jitney/lib COMPONENT python PATTERN preload.so EXCLUDE)
install(CODE [[
  file(GLOB_RECURSE binaries ${CMAKE_INSTALL_PREFIX}/jitney/bin/* ${CMAKE_INSTALL_PREFIX}/jitney/lib/*.so*)
  execute_process(COMMAND strip ${binaries} COMMAND_ERROR_IS_FATAL ANY)
]] COMPONENT python)
