file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(wire STATIC ${sources})
target_link_libraries(wire PUBLIC base)
