pkg_check_modules(broker_libraries REQUIRED IMPORTED_TARGET libssl)

# Debian 12 has llhttp only as C source, in node-llhttp.
find_path(LLHTTP_SOURCES llhttp.c PATHS /usr/share/llhttp REQUIRED)
find_path(LLHTTP_HEADERS llhttp.h PATHS /usr/share/include/llhttp REQUIRED)
add_library(llhttp STATIC ${LLHTTP_SOURCES}/llhttp.c ${LLHTTP_SOURCES}/api.c ${LLHTTP_SOURCES}/http.c)
target_include_directories(llhttp SYSTEM PUBLIC ${LLHTTP_HEADERS})
target_compile_definitions(llhttp PUBLIC LLHTTP_STRICT_MODE=1)
target_compile_options(llhttp PRIVATE -w)

file(GLOB sources CONFIGURE_DEPENDS */*.c)
list(FILTER sources EXCLUDE REGEX "/(main|git/target)\\.c$")
add_library(broker STATIC ${sources})
target_link_libraries(broker PUBLIC agent llhttp PkgConfig::broker_libraries)

add_executable(corpoclaw-broker proxy/main.c)
add_executable(corpoclaw-courier courier/main.c)
add_executable(corpoclaw-enclave enclave/main.c)
foreach(program corpoclaw-broker corpoclaw-courier corpoclaw-enclave)
  target_link_libraries(${program} PRIVATE broker)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CORPOCLAW_LIB_DIR})
  add_dependencies(corpoclaw ${program})
endforeach()
install(TARGETS corpoclaw-broker corpoclaw-courier corpoclaw-enclave DESTINATION lib/corpoclaw)
