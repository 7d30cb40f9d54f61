pkg_check_modules(protobuf_c REQUIRED IMPORTED_TARGET libprotobuf-c)
find_program(PROTOC_C protoc-c REQUIRED)

file(GLOB protos CONFIGURE_DEPENDS *.proto)
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
foreach(proto ${protos})
  get_filename_component(name ${proto} NAME_WE)
  add_custom_command(
    OUTPUT ${generated}/schemas/${name}.pb-c.c ${generated}/schemas/${name}.pb-c.h
    COMMAND ${PROTOC_C} -I ${PROJECT_SOURCE_DIR} --c_out ${generated} ${proto}
    DEPENDS ${protos})
  list(APPEND sources ${generated}/schemas/${name}.pb-c.c)
endforeach()

add_library(schemas STATIC ${sources})
target_link_libraries(schemas PUBLIC PkgConfig::protobuf_c)
