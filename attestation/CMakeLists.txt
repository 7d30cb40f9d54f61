pkg_check_modules(attestation_libraries REQUIRED IMPORTED_TARGET libcrypto jansson libcbor)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(attestation STATIC ${sources})
target_link_libraries(attestation PUBLIC evidence schemas base PkgConfig::attestation_libraries)
