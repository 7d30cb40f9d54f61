pkg_check_modules(ssl REQUIRED IMPORTED_TARGET libssl libcrypto)

add_executable(bench-load load.c)
target_link_libraries(bench-load PRIVATE PkgConfig::ssl)

add_bpf_skeletons(bench-burner burn)
add_executable(bench-burn burn.c)
add_executable(bench-verdict verdict.c verdict_traffic.c)
target_link_options(bench-verdict PRIVATE -Wl,--wrap=net_link_attach)
foreach(program bench-burn bench-verdict)
  add_dependencies(${program} bench-burner)
  target_link_libraries(${program} PRIVATE agent)
endforeach()

add_executable(bench-append append.c)
target_link_libraries(bench-append PRIVATE agent)

add_executable(bench-tree tree.c)

add_executable(bench-calls calls.c)
add_bpf_skeletons(bench-slow-hook slow_open)
add_executable(bench-slow-open slow_open.c)
add_dependencies(bench-slow-open bench-slow-hook)
target_link_libraries(bench-slow-open PRIVATE bpf)
