pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-0.1)
pkg_check_modules(crypto REQUIRED IMPORTED_TARGET libcrypto)
pkg_check_modules(json REQUIRED IMPORTED_TARGET jansson)
# Copied in, so that no start of the program has one more library to load.
find_library(pcre2_archive libpcre2-8.a REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.c import/*.c review/*.c json/*.c)
add_library(policy-compiler STATIC ${sources})
target_link_libraries(policy-compiler PUBLIC schemas base PkgConfig::json
                      PRIVATE PkgConfig::yaml PkgConfig::crypto ${pcre2_archive})
