# A script: makes the archive OUTPUT from the core's archive CORE and, unless it is empty, a back end's archive BACKEND.
#
# Cargo has put Rust's standard library into both, so of the back end's members only those are taken that the core lacks.

# The standard library's members also hold bitcode. `ar` leaves them out of its index if its LLVM plugin is too old.
function(copy_without_bitcode from to)
  execute_process(COMMAND ${OBJCOPY} --remove-section=.llvmbc --remove-section=.llvmcmd ${from} ${to}
                  COMMAND_ERROR_IS_FATAL ANY)
endfunction()

function(list_members variable archive)
  execute_process(COMMAND ${AR} t ${archive} OUTPUT_VARIABLE names COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "[^\n]+" names "${names}")
  set(${variable} ${names} PARENT_SCOPE)
endfunction()

set(copy ${OUTPUT}.new)
set(work ${OUTPUT}.members)
file(REMOVE_RECURSE ${work})
file(MAKE_DIRECTORY ${work})
copy_without_bitcode(${CORE} ${copy})
if(BACKEND)
  copy_without_bitcode(${BACKEND} ${work}/backend.a)
  list_members(cores ${copy})
  list_members(added ${work}/backend.a)
  list(REMOVE_ITEM added ${cores})
  execute_process(COMMAND ${AR} x backend.a ${added} WORKING_DIRECTORY ${work} COMMAND_ERROR_IS_FATAL ANY)

  # The member that names Rust's allocator is in both too, under different names.
  execute_process(COMMAND ${NM} --print-file-name --defined-only ${added} WORKING_DIRECTORY ${work}
                  OUTPUT_VARIABLE symbols ERROR_QUIET)
  if(symbols MATCHES "([^\n:]+):[^\n]*__rust_dealloc\n")
    list(REMOVE_ITEM added ${CMAKE_MATCH_1})
  endif()

  list(FILTER cores INCLUDE REGEX "unlinked\\.o$")
  execute_process(COMMAND ${AR} dS ${copy} ${cores} COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND ${AR} qs ${copy} ${added} WORKING_DIRECTORY ${work} COMMAND_ERROR_IS_FATAL ANY)
endif()
file(REMOVE_RECURSE ${work})
file(RENAME ${copy} ${OUTPUT})
