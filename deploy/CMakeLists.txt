file(GLOB profiles CONFIGURE_DEPENDS profiles/*.yaml)
file(REMOVE_RECURSE ${CORPOCLAW_SHARE_DIR}/profiles)
file(MAKE_DIRECTORY ${CORPOCLAW_SHARE_DIR}/profiles)
foreach(profile ${profiles})
  configure_file(${profile} ${CORPOCLAW_SHARE_DIR}/profiles/ COPYONLY)
endforeach()
install(FILES ${profiles} DESTINATION share/corpoclaw/profiles)

# Only at installation is the prefix known, since `cmake --install --prefix` may change it.
foreach(unit corpoclaw.service corpoclaw-keys.service)
  install(CODE "get_filename_component(PREFIX \"\${CMAKE_INSTALL_PREFIX}\" ABSOLUTE)
                configure_file(\"${CMAKE_CURRENT_SOURCE_DIR}/systemd/${unit}.in\"
                               \"\$ENV{DESTDIR}\${PREFIX}/lib/systemd/system/${unit}\" @ONLY)
                list(APPEND CMAKE_INSTALL_MANIFEST_FILES \"\${PREFIX}/lib/systemd/system/${unit}\")")
endforeach()

install(DIRECTORY siem images DESTINATION share/corpoclaw)

add_subdirectory(packager)
