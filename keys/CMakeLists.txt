file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(keys STATIC ${sources})
target_link_libraries(keys PUBLIC attestation)
