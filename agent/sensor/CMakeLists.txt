# The sanitized trees have no use for the sensors.
if(CORPOCLAW_UNIT_TESTS OR CORPOCLAW_FUZZ)
  return()
endif()

# A sensor runs in an initramfs or in another's guest image, so it is static.
function(add_sensor folder)
  set(target ${folder}-sensor)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c)
  set(shared enforce/hooks enforce/marks enforce/pins
             rootfs/builder rootfs/programs rootfs/targets rootfs/view ${ARGN})
  list(TRANSFORM shared REPLACE "(.+)" "../\\1.c")
  add_executable(${target} ${sources} ${shared}
                 ${PROJECT_BINARY_DIR}/generated/schemas/guest_sensor.pb-c.c)
  add_dependencies(${target} schemas)
  target_compile_options(${target} PRIVATE -ffunction-sections)
  target_link_libraries(${target} PRIVATE base bpf-skeletons
                        libbpf.a libelf.a libz.a libseccomp.a libprotobuf-c.a)
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CORPOCLAW_LIB_DIR}
    LINK_SEARCH_START_STATIC ON LINK_SEARCH_END_STATIC ON
    LINK_OPTIONS "-static-pie;LINKER:-z,relro,-z,now,--gc-sections,--strip-debug")
  add_dependencies(corpoclaw ${target})
  install(TARGETS ${target} DESTINATION lib/corpoclaw)
endfunction()

add_sensor(guest)
add_sensor(kata pod/cgroups pod/places pod/spec sensor/guest/kernel sensor/guest/records
           sensor/guest/rules ../policy-compiler/path)
target_link_libraries(kata-sensor PRIVATE libjansson.a)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/deploy/kata DESTINATION share/corpoclaw)
