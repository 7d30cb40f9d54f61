pkg_check_modules(unpack_libraries REQUIRED IMPORTED_TARGET libarchive libcrypto jansson libseccomp)

file(GLOB sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(unpack-core STATIC ${sources})
target_link_libraries(unpack-core PUBLIC base PkgConfig::unpack_libraries)

add_executable(unpack main.c)
target_link_libraries(unpack PRIVATE unpack-core)
set_target_properties(unpack PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CORPOCLAW_LIB_DIR})
add_dependencies(corpoclaw unpack)
install(TARGETS unpack DESTINATION lib/corpoclaw)
