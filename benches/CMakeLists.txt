# Built on request, by scripts/bench.sh. The peer is LLVM 22's ORC.
if(NOT JITNEY_LLVM EQUAL 22)
  return()
endif()

add_compile_options(-O2 -Wall -Wextra -Werror -Wno-deprecated-declarations $<$<COMPILE_LANGUAGE:CXX>:-fno-rtti>)
add_executable(wirebench wirebench.c)

include_directories(SYSTEM ${JITNEY_LLVM_INCLUDE_DIR})
link_libraries(${JITNEY_LLVM_LIBRARIES} -lpthread)

add_executable(orcbench orcbench.c slab.cpp)
target_compile_definitions(orcbench PRIVATE WITH_SLAB)

# The same source, with Jitney ahead of LLVM.
add_executable(orcbench_swapped orcbench.c)
set_property(TARGET orcbench_swapped PROPERTY LINK_LIBRARIES Jitney::orc ${JITNEY_LLVM_LIBRARIES} -lpthread)

add_executable(jitneybench jitneybench.c)
target_link_libraries(jitneybench Jitney::jitney)

add_executable(tierbench tierbench.c)
target_link_libraries(tierbench Jitney::jitney)

add_custom_target(benches DEPENDS orcbench orcbench_swapped jitneybench tierbench wirebench)
