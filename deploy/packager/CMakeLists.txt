# The sanitized trees are never installed.
if(CORPOCLAW_UNIT_TESTS OR CORPOCLAW_FUZZ)
  return()
endif()

find_program(PYTHON python3 HINTS /usr/bin REQUIRED)
set(generate ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_SOURCE_DIR}/deploy ${PYTHON} -B -m)
set(share ${PROJECT_BINARY_DIR}/share)
set(schemas ${PROJECT_SOURCE_DIR}/schemas/policy.schema.json
            ${PROJECT_SOURCE_DIR}/schemas/agent.schema.json)

add_custom_command(
  OUTPUT ${share}/man/man1/corpoclaw.1
  COMMAND ${generate} packager.manuals $<TARGET_FILE:corpoclaw> ${PROJECT_SOURCE_DIR}/schemas
          ${share} ${PROJECT_VERSION}
  DEPENDS corpoclaw ${schemas} commands.py completions.py man.py manuals.py
  COMMENT "Writing the manual pages and completions")
add_custom_target(manuals ALL DEPENDS ${share}/man/man1/corpoclaw.1)
install(DIRECTORY ${share}/man ${share}/bash-completion ${share}/zsh ${share}/fish
        DESTINATION share)
install(FILES ${schemas} ${PROJECT_SOURCE_DIR}/schemas/policy-test.schema.json
              ${PROJECT_SOURCE_DIR}/schemas/keys.schema.json
              ${PROJECT_SOURCE_DIR}/schemas/reference.schema.json
        DESTINATION share/corpoclaw/schemas)
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/LICENSE
        DESTINATION share/doc/corpoclaw)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION share/doc/corpoclaw)

# Each maintainer script is the shared functions and a few lines of its own.
file(GLOB scripts CONFIGURE_DEPENDS scripts/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${scripts})
file(READ scripts/functions.sh functions)
list(FILTER scripts EXCLUDE REGEX "\\.sh$")
foreach(script ${scripts})
  get_filename_component(name ${script} NAME)
  file(READ ${script} text)
  string(REPLACE ". ./functions.sh\n" "${functions}" text "${text}")
  file(GENERATE OUTPUT ${name} CONTENT "${text}")
endforeach()

set(CPACK_GENERATOR DEB RPM)
set(CPACK_SOURCE_GENERATOR TXZ)
set(CPACK_SOURCE_IGNORE_FILES "^${PROJECT_SOURCE_DIR}/(build[^/]*|\\.git|\\.[a-z_]*cache)/")
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_CONTACT "The CorpoClaw maintainers" CACHE STRING "Who answers for the packages")
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_SOURCE_DIR}/package.cmake)
set(CPACK_CORPOCLAW_BUILD ${PROJECT_BINARY_DIR})
set(CPACK_CORPOCLAW_SCRIPTS ${CMAKE_CURRENT_BINARY_DIR})
set(CPACK_CORPOCLAW_GENERATE ${generate})
include(CPack)
