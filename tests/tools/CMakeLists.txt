add_executable(open_image open_image.c)
target_link_libraries(open_image PRIVATE agent)
set_target_properties(open_image PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(open_image unpack)

# Static, so that it runs in any root and under any list of programs.
add_executable(probe probe.c)
target_compile_options(probe PRIVATE -fno-sanitize=all)
set_target_properties(probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests
                      LINK_OPTIONS "-static-pie")

add_executable(edu edu.c)
target_compile_options(edu PRIVATE -fno-sanitize=all)
set_target_properties(edu PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests
                      LINK_OPTIONS "-static-pie")

add_executable(fill-log fill_log.c)
target_link_libraries(fill-log PRIVATE agent)
set_target_properties(fill-log PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_executable(tidy-log tidy_log.c)
target_link_libraries(tidy-log PRIVATE agent)
set_target_properties(tidy-log PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_executable(judge-schema judge_schema.c)
target_link_libraries(judge-schema PRIVATE policy-compiler)
set_target_properties(judge-schema PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_executable(change-evidence change_evidence.c)
target_link_libraries(change-evidence PRIVATE attestation)
set_target_properties(change-evidence PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_executable(without without.c)
target_link_libraries(without PRIVATE seccomp)
set_target_properties(without PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_executable(in-jail in_jail.c)
target_link_libraries(in-jail PRIVATE agent plugin-vm)
add_executable(stand-in-vmm stand_in_vmm.c)
set_target_properties(in-jail stand-in-vmm PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_executable(mount-files mount_files.c)
target_link_libraries(mount-files PRIVATE plugin-vm)
set_target_properties(mount-files PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(mount-files file-server)

# Static, as a jailer's root has no libraries.
add_executable(puppet puppet.c)
target_compile_options(puppet PRIVATE -fno-sanitize=all)
set_target_properties(puppet PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests
                      LINK_OPTIONS "-static-pie")

foreach(runtime firecracker cloud-hypervisor)
  add_library(held-${runtime} MODULE hold_start.c $<TARGET_OBJECTS:plugin-${runtime}>)
  target_link_libraries(held-${runtime} PRIVATE plugin-vm-api)
  target_link_options(held-${runtime} PRIVATE LINKER:--wrap=http_exchange)
  set_target_properties(held-${runtime} PROPERTIES PREFIX "" OUTPUT_NAME ${runtime}
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/held)
endforeach()

# The linker takes this file's functions, and leaves the library's protection.c out.
add_library(unprotected-qemu MODULE no_protection.c $<TARGET_OBJECTS:plugin-qemu>)
target_link_libraries(unprotected-qemu PRIVATE plugin-qemu-talk)
set_target_properties(unprotected-qemu PROPERTIES PREFIX "" OUTPUT_NAME qemu
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/unprotected)

# Its test builds it under each name. It is only here for the linter.
add_library(fake-vmm OBJECT fake_vmm.c)

# Static and at a fixed address, since relocating OpenSSL is dear under emulation. The linker's
# warnings are about OpenSSL's dlopen() and name lookups, which are never reached.
add_executable(dice dice.c)
target_link_libraries(dice PRIVATE ssl crypto)
target_compile_options(dice PRIVATE -fno-sanitize=all)
set_target_properties(dice PROPERTIES LINK_OPTIONS "-static;-no-pie;-s;LINKER:--no-warnings")
add_executable(unseeded-guest-init skip_reseed.c $<TARGET_OBJECTS:guest-init>)
target_compile_options(unseeded-guest-init PRIVATE -fno-sanitize=all)
set_target_properties(unseeded-guest-init PROPERTIES
                      LINK_OPTIONS "-static-pie;LINKER:--gc-sections,--wrap=ioctl")
set_target_properties(dice unseeded-guest-init PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_executable(ask_cluster ask_cluster.c)
target_link_libraries(ask_cluster PRIVATE agent)
set_target_properties(ask_cluster PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(ask_cluster corpoclaw-kube)

add_library(fake-pci MODULE fake_pci.c)
target_compile_options(fake-pci PRIVATE -fno-sanitize=all)
set_target_properties(fake-pci PROPERTIES PREFIX "" LINK_OPTIONS ""
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

function(add_borrower name flag)
  add_library(borrower-${name} MODULE borrower.c)
  target_compile_definitions(borrower-${name} PRIVATE BORROWER_NAME="${name}" BORROWER_FLAG=${flag}
                             RUNC_PLUGIN="$<TARGET_FILE:plugin-runc>")
  set_target_properties(borrower-${name} PROPERTIES PREFIX "" OUTPUT_NAME ${name}
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/borrowers)
endfunction()
add_borrower(vfio CORPOCLAW_CAN_PASS_PCI)
add_borrower(nvproxy CORPOCLAW_CAN_PROXY_NVIDIA)
