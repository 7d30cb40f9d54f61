set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# add_tool(NAME SOURCE [LIBRARY]...)
function(add_tool name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ${ARGN})
endfunction()

# add_static_tool(NAME LINK_OPTIONS SOURCE...): it runs in any root, and so has no sanitizers.
function(add_static_tool name link_options)
  add_executable(${name} ${ARGN})
  target_compile_options(${name} PRIVATE -fno-sanitize=all)
  set_target_properties(${name} PROPERTIES LINK_OPTIONS "${link_options}")
endfunction()

# add_test_plugin(TARGET FOLDER/NAME SOURCE...): makes tests/FOLDER/NAME.so.
function(add_test_plugin target path)
  get_filename_component(folder ${path} DIRECTORY)
  get_filename_component(name ${path} NAME)
  add_library(${target} MODULE ${ARGN})
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${name}
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/${folder})
endfunction()

add_tool(ask_cluster ask_cluster.c agent)
add_dependencies(ask_cluster corpoclaw-kube)
add_tool(change-evidence change_evidence.c attestation)
add_tool(fill-log fill_log.c agent)
add_tool(in-jail in_jail.c agent plugin-vm)
add_tool(judge-schema judge_schema.c policy-compiler)
add_tool(mount-files mount_files.c plugin-vm)
add_dependencies(mount-files file-server)
add_tool(open_image open_image.c agent)
add_dependencies(open_image unpack)
add_tool(stand-in-vmm stand_in_vmm.c)
add_tool(tidy-log tidy_log.c agent)
add_tool(without without.c seccomp)

add_static_tool(edu -static-pie edu.c)
add_static_tool(probe -static-pie probe.c)
add_static_tool(puppet -static-pie puppet.c)
add_static_tool(unseeded-guest-init "-static-pie;LINKER:--gc-sections,--wrap=ioctl" skip_reseed.c
                $<TARGET_OBJECTS:guest-init>)

# At a fixed address, since relocating OpenSSL is dear under emulation. The linker's warnings are
# about OpenSSL's dlopen() and name lookups, which are never reached.
add_static_tool(dice "-static;-no-pie;-s;LINKER:--no-warnings" dice.c)
target_link_libraries(dice PRIVATE ssl crypto)

foreach(runtime firecracker cloud-hypervisor)
  add_test_plugin(held-${runtime} held/${runtime} hold_start.c $<TARGET_OBJECTS:plugin-${runtime}>)
  target_link_libraries(held-${runtime} PRIVATE plugin-vm-api)
  target_link_options(held-${runtime} PRIVATE LINKER:--wrap=http_exchange)
endforeach()

# The linker takes this file's functions, and leaves the library's protection.c out.
add_test_plugin(unprotected-qemu unprotected/qemu no_protection.c $<TARGET_OBJECTS:plugin-qemu>)
target_link_libraries(unprotected-qemu PRIVATE plugin-qemu-talk)

function(add_borrower name flag)
  add_test_plugin(borrower-${name} borrowers/${name} borrower.c)
  target_compile_definitions(borrower-${name} PRIVATE BORROWER_NAME="${name}" BORROWER_FLAG=${flag}
                             RUNC_PLUGIN="$<TARGET_FILE:plugin-runc>")
endfunction()
add_borrower(vfio CORPOCLAW_CAN_PASS_PCI)
add_borrower(nvproxy CORPOCLAW_CAN_PROXY_NVIDIA)

add_library(fake-pci MODULE fake_pci.c)
target_compile_options(fake-pci PRIVATE -fno-sanitize=all)
set_target_properties(fake-pci PROPERTIES PREFIX "" LINK_OPTIONS ""
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# Its test builds it under each name. It is only here for the linter.
add_library(fake-vmm OBJECT fake_vmm.c)
