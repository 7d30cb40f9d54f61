pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-0.1)
pkg_check_modules(crypto REQUIRED IMPORTED_TARGET libcrypto)

file(GLOB sources CONFIGURE_DEPENDS *.c import/*.c)
add_library(policy-compiler STATIC ${sources})
target_link_libraries(policy-compiler PUBLIC schemas base PRIVATE PkgConfig::yaml PkgConfig::crypto)
