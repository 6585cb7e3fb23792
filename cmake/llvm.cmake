# Finds the LLVMs that JITNEY_LLVM and JITNEY_LLVM_CONFIG ask for. It sets
#
#   llvm_majors             their major versions, the preferred one first
#   llvm_major              that one, or OFF
#   llvm_MAJOR_config       the path of each one's llvm-config
#   llvm_MAJOR_prefix       where it is installed
#   llvm_MAJOR_include_dir  where its headers are
#   llvm_MAJOR_libraries    what a link against it needs
#   llvm_MAJOR_shared       its shared library, unless it has only static ones

set(known_majors 22 21 20 19 18 17 16 15 14)

function(ask_llvm_config variable config)
  execute_process(COMMAND ${config} ${ARGN} OUTPUT_VARIABLE answer RESULT_VARIABLE status ERROR_QUIET
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(NOT status EQUAL 0)
    set(answer "")
  endif()
  set(${variable} "${answer}" PARENT_SCOPE)
endfunction()

function(major_of variable config)
  ask_llvm_config(version ${config} --version)
  string(REGEX MATCH "^[0-9]+" major "${version}")
  set(${variable} "${major}" PARENT_SCOPE)
endfunction()

# Sets the variable to an llvm-config on the PATH that is of that major, or to nothing.
function(find_llvm_config variable major)
  set(${variable} "" PARENT_SCOPE)
  foreach(name llvm-config llvm-config-${major} llvm-config${major})
    unset(candidate)
    find_program(candidate ${name} NO_CACHE)
    if(candidate)
      major_of(its_major ${candidate})
      if(its_major STREQUAL major)
        set(${variable} ${candidate} PARENT_SCOPE)
        return()
      endif()
    endif()
  endforeach()
endfunction()

function(find_llvm_libraries variable shared config)
  ask_llvm_config(files ${config} --link-shared --libfiles)
  if(files)
    separate_arguments(libraries UNIX_COMMAND "${files}")
    list(GET libraries 0 first)
    file(REAL_PATH ${first} first)
    set(${shared} ${first} PARENT_SCOPE)
    cmake_path(GET first PARENT_PATH folder)
    if(NOT folder IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES)
      list(APPEND libraries -Wl,-rpath,${folder})
    endif()
  else()
    # LLVM's own default is to build no shared library.
    ask_llvm_config(files ${config} --link-static --libfiles --system-libs
                    native passes irreader bitwriter linker executionengine orcjit)
    if(NOT files)
      message(FATAL_ERROR "${config} finds neither shared nor static libraries")
    endif()
    ask_llvm_config(folder ${config} --libdir)
    separate_arguments(libraries UNIX_COMMAND "${files}")
    list(PREPEND libraries -L${folder})
  endif()
  set(${variable} ${libraries} -lstdc++ -lm PARENT_SCOPE)
endfunction()

set(llvm_majors "")
set(llvm_major OFF)
if(NOT JITNEY_LLVM AND NOT JITNEY_LLVM STREQUAL "")
  return()
endif()

set(llvm_majors ${JITNEY_LLVM})
foreach(config ${JITNEY_LLVM_CONFIG})
  unset(path)
  find_program(path ${config} NO_CACHE)
  major_of(major ${path})
  if(NOT major)
    message(FATAL_ERROR "JITNEY_LLVM_CONFIG names '${config}', which is no llvm-config that runs")
  endif()
  set(llvm_${major}_config ${path})
  list(APPEND llvm_majors ${major})
endforeach()
list(REMOVE_DUPLICATES llvm_majors)

if(NOT llvm_majors)
  foreach(major ${known_majors})
    find_llvm_config(config ${major})
    if(config)
      set(llvm_majors ${major})
      break()
    endif()
  endforeach()
endif()
string(CONCAT other_ways "name its llvm-config with -DJITNEY_LLVM_CONFIG=PATH, "
                         "or pass -DJITNEY_LLVM=OFF for a build that has only the baseline compiler")
if(NOT llvm_majors AND SKBUILD)
  # pip's user cannot easily pass an option, and the package says whether it has an LLVM.
  return()
elseif(NOT llvm_majors)
  message(FATAL_ERROR "No LLVM from 14 to 22 was found: install one, such as llvm-22-dev, ${other_ways}")
endif()

foreach(major ${llvm_majors})
  if(NOT major IN_LIST known_majors)
    message(FATAL_ERROR "There is no back end for LLVM '${major}': JITNEY_LLVM takes majors from 14 to 22, or OFF")
  endif()
  if(NOT llvm_${major}_config)
    find_llvm_config(llvm_${major}_config ${major})
  endif()
  set(config ${llvm_${major}_config})
  if(NOT config)
    message(FATAL_ERROR "llvm-config-${major} was not found: install llvm-${major}-dev, ${other_ways}")
  endif()
  ask_llvm_config(llvm_${major}_prefix ${config} --prefix)
  ask_llvm_config(llvm_${major}_include_dir ${config} --includedir)
  find_llvm_libraries(llvm_${major}_libraries llvm_${major}_shared ${config})
  message(STATUS "Jitney's back end for LLVM ${major} uses ${config}")
endforeach()
list(GET llvm_majors 0 llvm_major)
