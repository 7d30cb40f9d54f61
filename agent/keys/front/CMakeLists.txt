pkg_check_modules(microhttpd REQUIRED IMPORTED_TARGET libmicrohttpd)

add_executable(corpoclaw-key-front main.c)
target_link_libraries(corpoclaw-key-front PRIVATE agent PkgConfig::microhttpd)
set_target_properties(corpoclaw-key-front PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CORPOCLAW_LIB_DIR})
add_dependencies(corpoclaw corpoclaw-key-front)
install(TARGETS corpoclaw-key-front DESTINATION lib/corpoclaw)
