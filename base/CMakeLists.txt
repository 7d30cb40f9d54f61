file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(base STATIC ${sources})
