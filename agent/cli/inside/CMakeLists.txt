# It runs on any root, an image's too: it is static, and so never sanitized.
file(GLOB sources CONFIGURE_DEPENDS *.c)
file(GLOB base_sources ${PROJECT_SOURCE_DIR}/base/*.c)
list(FILTER base_sources INCLUDE REGEX "/(alloc|buffer|error|fd|status_line|strings|text)\\.c$")
foreach(name agent/cli/cli agent/cli/colour agent/cli/help
             agent/cli/token_holder agent/cli/token_wall
             agent/token/caveat agent/token/grant
             agent/token/macaroon agent/token/macaroon_text agent/token/token
             policy-compiler/arena policy-compiler/quantity policy-compiler/requests
             policy-compiler/request_path policy-compiler/request_pattern)
  list(APPEND sources ${PROJECT_SOURCE_DIR}/${name}.c)
endforeach()
add_executable(corpoclaw-inside ${sources} ${base_sources})
add_dependencies(corpoclaw-inside schemas)
target_compile_options(corpoclaw-inside PRIVATE -fno-sanitize=all -ffunction-sections)
target_link_libraries(corpoclaw-inside PRIVATE jansson crypto)
set_target_properties(corpoclaw-inside PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CORPOCLAW_LIB_DIR}
                      LINK_OPTIONS "-static-pie;LINKER:-z,relro,-z,now,--gc-sections")
add_dependencies(corpoclaw corpoclaw-inside)
install(TARGETS corpoclaw-inside DESTINATION lib/corpoclaw)
