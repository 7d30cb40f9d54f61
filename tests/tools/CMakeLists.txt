add_executable(open_image open_image.c)
target_link_libraries(open_image PRIVATE agent)
set_target_properties(open_image PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(open_image unpack)
