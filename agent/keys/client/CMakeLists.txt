# It goes into a guest's root as one file: it is static, and so never sanitized.
if(CORPOCLAW_UNIT_TESTS OR CORPOCLAW_FUZZ)
  return()
endif()
add_executable(corpoclaw-key-client main.c exchange.c https.c
               ../../broker/proxy/headers.c ../../broker/proxy/message.c)
add_dependencies(corpoclaw-key-client keys)
# By their files, which leaves out the shared libraries that the targets would bring.
target_link_libraries(corpoclaw-key-client PRIVATE
                      $<TARGET_FILE:keys> $<TARGET_FILE:attestation> $<TARGET_FILE:evidence>
                      $<TARGET_FILE:schemas> $<TARGET_FILE:base> llhttp
                      ssl crypto jansson protobuf-c)
set_target_properties(corpoclaw-key-client PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CORPOCLAW_LIB_DIR}
                      LINK_OPTIONS "-static-pie;LINKER:-z,relro,-z,now,--gc-sections")
add_dependencies(corpoclaw corpoclaw-key-client)
install(TARGETS corpoclaw-key-client DESTINATION lib/corpoclaw)
