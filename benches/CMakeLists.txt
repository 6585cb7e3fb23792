# Built on request, by scripts/bench.sh. The peer is LLVM 22's ORC.
if(NOT llvm_major EQUAL 22)
  return()
endif()

add_compile_options(-O2 -Wall -Wextra -Werror -Wno-deprecated-declarations $<$<COMPILE_LANGUAGE:CXX>:-fno-rtti>)
add_executable(wirebench wirebench.c)
add_executable(warmbench warmbench.c)
target_link_libraries(warmbench Jitney::jitney)

include_directories(SYSTEM ${llvm_${llvm_major}_include_dir})
link_libraries(${llvm_${llvm_major}_libraries} -lpthread)

add_executable(orcbench orcbench.c slab.cpp lazy.cpp)
target_compile_definitions(orcbench PRIVATE WITH_CPP_API)

# The same source, with Jitney ahead of LLVM.
add_executable(orcbench_swapped orcbench.c)
set_property(TARGET orcbench_swapped PROPERTY LINK_LIBRARIES Jitney::orc ${llvm_${llvm_major}_libraries} -lpthread)

add_executable(lljitbench lljitbench.cpp)
add_library(lljit_timer MODULE lljit_timer.cpp)

foreach(source jitneybench.c tierbench.c hostbench.c replbench.c ../examples/expressions/expressions.cpp
               ../examples/calculator/calculator.cpp)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} Jitney::jitney)
endforeach()

# It times two of LLVM's functions by defining them.
set_target_properties(jitneybench PROPERTIES ENABLE_EXPORTS ON)

add_custom_target(benches DEPENDS orcbench orcbench_swapped jitneybench tierbench hostbench replbench expressions warmbench wirebench
                                  calculator lljitbench lljit_timer)
