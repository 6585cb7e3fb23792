# Turns JITNEY_LLVM into Cargo's feature flag, and finds that LLVM's headers and library.
if(NOT JITNEY_LLVM)
  return()
endif()
if(NOT JITNEY_LLVM MATCHES "^(22|19|14)$")
  message(FATAL_ERROR "JITNEY_LLVM is '${JITNEY_LLVM}', but must be 22, 19, 14 or OFF")
endif()
find_program(llvm_config llvm-config-${JITNEY_LLVM} NO_CACHE)
if(NOT llvm_config)
  message(FATAL_ERROR "llvm-config-${JITNEY_LLVM} was not found: install llvm-${JITNEY_LLVM}-dev, "
                      "or pass -DJITNEY_LLVM=OFF for a build that takes only objects")
endif()

function(ask_llvm_config variable)
  execute_process(COMMAND ${llvm_config} --link-shared ${ARGN} OUTPUT_VARIABLE answer
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${variable} ${answer} PARENT_SCOPE)
endfunction()

ask_llvm_config(JITNEY_LLVM_INCLUDE_DIR --includedir)
ask_llvm_config(JITNEY_LLVM_LIBRARIES --libfiles)
list(APPEND JITNEY_LLVM_LIBRARIES -lstdc++)
set(JITNEY_CARGO_FEATURES --features jitney-orc/llvm${JITNEY_LLVM})
