# Writes HEADER, with the functions of LIBRARY that ARCHIVES call, but for those COPIED.
cmake_minimum_required(VERSION 3.20)

function(matches result pattern)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE text COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "${pattern}" found "${text}")
  list(TRANSFORM found REPLACE "${pattern}" "\\1")
  set(${result} ${found} PARENT_SCOPE)
endfunction()

matches(soname "SONAME +([^\n]+)" ${OBJDUMP} --private-headers ${LIBRARY})
matches(offered " T ([A-Za-z0-9_]+)" ${NM} --dynamic --defined-only ${LIBRARY})
matches(called " U ([A-Za-z0-9_]+)" ${NM} --undefined-only ${ARCHIVES})
foreach(name ${called})
  set(calls_${name} TRUE)
endforeach()
foreach(name ${offered})
  if(calls_${name} AND NOT name IN_LIST COPIED)
    list(APPEND functions ${name})
  endif()
endforeach()
list(JOIN functions "," functions)
file(WRITE ${HEADER} "#define LIBCRYPTO_SONAME \"${soname}\"
#define LIBCRYPTO_FUNCTIONS \"${functions}\"
")
