pkg_check_modules(agent_libraries REQUIRED IMPORTED_TARGET
                  libbpf libelf libcrypto jansson libmnl libnftnl libseccomp libcares yaml-0.1 zlib)

file(GLOB sources CONFIGURE_DEPENDS */*.c)
add_library(agent STATIC ${sources} broker/git/target.c)
target_link_libraries(agent PUBLIC policy-compiler keys attestation evidence cri wire schemas base
                                   bpf-skeletons PkgConfig::agent_libraries ${CMAKE_DL_LIBS})

file(GLOB report_assets CONFIGURE_DEPENDS report/*.html report/*.css report/*.json report/*.txt)
set_source_files_properties(report/assets.c PROPERTIES OBJECT_DEPENDS "${report_assets}"
  COMPILE_DEFINITIONS REPORT_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/report")

add_executable(corpoclaw main.c)
target_link_libraries(corpoclaw PRIVATE libcrypto-on-demand agent)
set_target_properties(corpoclaw PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CORPOCLAW_BIN_DIR})
add_dependencies(corpoclaw corpoclaw-sink)
install(TARGETS corpoclaw DESTINATION bin)

add_subdirectory(broker)
add_subdirectory(cli/inside)
add_subdirectory(cli/libcrypto)
add_subdirectory(cni/program)
add_subdirectory(identity/spire)
add_subdirectory(image/unpack)
add_subdirectory(keys/client)
add_subdirectory(keys/front)
add_subdirectory(kube/client)
add_subdirectory(metrics/server)
add_subdirectory(model/fetch)
add_subdirectory(sensor)
add_subdirectory(template/pack)
