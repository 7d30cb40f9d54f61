pkg_check_modules(oci_libraries REQUIRED IMPORTED_TARGET jansson libseccomp)

function(add_helper target)
  add_executable(${target} ${ARGN})
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CORPOCLAW_LIB_DIR})
  install(TARGETS ${target} DESTINATION lib/corpoclaw)
endfunction()

# An init runs on any root, an image's or a jail's too: it is static, and so never sanitized.
function(add_init target name)
  add_helper(${target} ${ARGN} ../base/alloc.c ../base/buffer.c ../base/fd.c)
  target_compile_options(${target} PRIVATE -fno-sanitize=all -ffunction-sections)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name}
                        LINK_OPTIONS "-static-pie;LINKER:-z,relro,-z,now,--gc-sections")
endfunction()

file(GLOB sources CONFIGURE_DEPENDS init/*.c)
add_init(sandbox-init init ${sources} ../base/text.c ../wire/lanes.c ../wire/launch.c)
file(GLOB sources CONFIGURE_DEPENDS guest/*.c guest/init/*.c)
add_init(guest-init guest-init ${sources} ../base/file.c ../base/packet.c ../base/spawn.c
         ../base/strings.c ../wire/order.c)
file(GLOB sources CONFIGURE_DEPENDS guest/*.c guest/sealed/*.c)
add_init(sealed-init sealed-init ${sources} guest/init/boot.c guest/init/channel.c
         guest/init/devices.c guest/init/furnish.c guest/init/network.c guest/init/workload.c
         ../base/file.c ../base/packet.c ../base/spawn.c ../base/strings.c ../base/text.c
         ../wire/order.c)

file(GLOB sources CONFIGURE_DEPENDS oci/*.c)
add_library(plugin-oci STATIC ${sources})
target_link_libraries(plugin-oci PUBLIC wire base PkgConfig::oci_libraries)

# libseccomp takes longer over the allowlist than runc takes to start, so that is done here.
add_executable(write-allowlist oci/generate/allowlist.c)
target_link_libraries(write-allowlist PRIVATE plugin-oci)
set(allowlist ${PROJECT_BINARY_DIR}/generated/seccomp-allowlist.c)
add_custom_command(OUTPUT ${allowlist} COMMAND write-allowlist ${allowlist} DEPENDS write-allowlist)
add_library(plugin-allowlist STATIC ${allowlist})
target_link_libraries(plugin-allowlist PUBLIC plugin-oci)

function(add_plugin runtime library)
  file(GLOB sources CONFIGURE_DEPENDS ${runtime}/*.c)
  add_library(plugin-${runtime} MODULE ${sources})
  target_link_libraries(plugin-${runtime} PRIVATE ${library})
  add_dependencies(plugin-${runtime} sandbox-init)
  set_target_properties(plugin-${runtime} PROPERTIES PREFIX "" OUTPUT_NAME ${runtime}
                        LIBRARY_OUTPUT_DIRECTORY ${CORPOCLAW_LIB_DIR}/plugins)
  install(TARGETS plugin-${runtime} DESTINATION lib/corpoclaw/plugins)
endfunction()

add_plugin(runc plugin-allowlist)
add_plugin(gvisor plugin-oci)

file(GLOB sources CONFIGURE_DEPENDS vm/*.c vm/files/*.c)
add_library(plugin-vm STATIC ${sources} guest/mux.c guest/relay.c init/confine.c)
target_link_libraries(plugin-vm PUBLIC plugin-allowlist)

add_helper(vm-bridge vm/bridge/main.c)
target_link_libraries(vm-bridge PRIVATE plugin-vm)

add_helper(file-server vm/files/program/main.c)
target_link_libraries(file-server PRIVATE plugin-vm)

add_plugin(kata plugin-vm)
target_link_libraries(plugin-kata PRIVATE cri)
add_init(kata-init kata-init kata/guest/main.c guest/mux.c guest/relay.c
         guest/init/furnish.c guest/init/inheritance.c ../base/file.c ../base/packet.c
         ../base/spawn.c ../wire/order.c)
file(GLOB sources CONFIGURE_DEPENDS kata/keeper/*.c)
add_helper(kata-keeper ${sources} kata/classes.c)
target_link_libraries(kata-keeper PRIVATE cri plugin-oci)

file(GLOB sources CONFIGURE_DEPENDS qemu/talk/*.c)
add_library(plugin-qemu-talk STATIC ${sources})
target_link_libraries(plugin-qemu-talk PUBLIC plugin-vm crypto)
add_plugin(qemu plugin-qemu-talk)

# libcurl takes milliseconds to load, so only the plugins that speak HTTP have it.
pkg_check_modules(curl REQUIRED IMPORTED_TARGET libcurl)
file(GLOB sources CONFIGURE_DEPENDS vm/api/*.c)
add_library(plugin-vm-api STATIC ${sources})
target_link_libraries(plugin-vm-api PUBLIC plugin-vm PkgConfig::curl)
add_plugin(firecracker plugin-vm-api)
add_plugin(cloud-hypervisor plugin-vm-api)
file(GLOB sources CONFIGURE_DEPENDS vm/warden/*.c)
add_init(warden warden ${sources} vm/jail_confine.c ../base/file.c ../base/identity.c
         ../base/text.c)
add_dependencies(plugin-vm warden)

configure_file(runc/runc.apparmor ${CORPOCLAW_LIB_DIR}/runc.apparmor COPYONLY)
install(FILES runc/runc.apparmor DESTINATION lib/corpoclaw)

# What a plugin outside the tree is built against. The example is only here for the linter.
configure_file(plugin.h ${PROJECT_BINARY_DIR}/include/corpoclaw/plugin.h COPYONLY)
configure_file(corpoclaw.pc.in ${PROJECT_BINARY_DIR}/lib/pkgconfig/corpoclaw.pc @ONLY)
install(FILES plugin.h DESTINATION include/corpoclaw)
install(FILES ${PROJECT_BINARY_DIR}/lib/pkgconfig/corpoclaw.pc DESTINATION lib/pkgconfig)
add_library(example-plugin OBJECT ../docs/example-plugin/plain.c)
target_include_directories(example-plugin SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/include)
