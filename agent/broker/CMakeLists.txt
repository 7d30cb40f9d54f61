pkg_check_modules(broker_libraries REQUIRED IMPORTED_TARGET libssl)

file(GLOB sources CONFIGURE_DEPENDS */*.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$")
add_library(broker STATIC ${sources} ${PROJECT_SOURCE_DIR}/base/alloc.c)
target_link_libraries(broker PUBLIC agent PkgConfig::broker_libraries)
