pkg_check_modules(spire_libraries REQUIRED IMPORTED_TARGET libssl)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(corpoclaw-spire ${sources})
target_link_libraries(corpoclaw-spire PRIVATE agent sinks PkgConfig::spire_libraries)
set_target_properties(corpoclaw-spire PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CORPOCLAW_LIB_DIR})
add_dependencies(corpoclaw corpoclaw-spire)
install(TARGETS corpoclaw-spire DESTINATION lib/corpoclaw)
