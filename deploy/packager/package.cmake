# CPack reads this once for each format. `cpack -D` may set:
#   PART=kernel  the package of the guests' kernel, in place of the program's
#   RELEASE=N    the package's revision; 1 by default
#   QUICK=ON     gzip in place of xz
if(NOT RELEASE)
  set(RELEASE 1)
endif()

# With DESTDIR, the unit names the real prefix and not the staging folder.
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_PACKAGING_INSTALL_PREFIX /usr)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PACKAGE_VENDOR CorpoClaw)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_RELEASE ${RELEASE})
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_COMPRESSION_TYPE xz)

set(CPACK_RPM_FILE_NAME RPM-DEFAULT)
set(CPACK_RPM_PACKAGE_RELEASE ${RELEASE})
set(CPACK_RPM_PACKAGE_RELOCATABLE OFF)
set(CPACK_RPM_COMPRESSION_TYPE xz)
set(CPACK_RPM_SPEC_INSTALL_POST /bin/true) # the SBOM has the hashes, so nothing may change now
set(CPACK_RPM_SPEC_MORE_DEFINE "%define _build_id_links none
%define _buildhost localhost
%define use_source_date_epoch_as_buildtime 1
%define clamp_mtime_to_source_date_epoch 1")
if(QUICK)
  set(CPACK_DEBIAN_COMPRESSION_TYPE gzip)
  set(CPACK_RPM_COMPRESSION_TYPE gzip)
endif()

if(PART STREQUAL kernel)
  file(GLOB release RELATIVE ${CPACK_CORPOCLAW_BUILD}/share/corpoclaw/kernel/lib/modules
       ${CPACK_CORPOCLAW_BUILD}/share/corpoclaw/kernel/lib/modules/*)
  if(NOT release MATCHES "^[0-9.]+(\\+[a-z0-9]+)?")
    message(FATAL_ERROR "This build has no kernel for guests; scripts/setup fetches one")
  endif()
  set(CPACK_PACKAGE_VERSION ${CMAKE_MATCH_0})
  set(CPACK_PACKAGE_NAME corpoclaw-kernel)
  set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Linux for CorpoClaw's virtual machines")
  set(CPACK_PACKAGE_DESCRIPTION "Debian's linux-image-${release}, unchanged,
in a folder where the host does not boot it. Its source is Debian's linux.")
  set(CPACK_INSTALL_CMAKE_PROJECTS ${CPACK_CORPOCLAW_BUILD} corpoclaw kernel /)
  set(CPACK_RPM_PACKAGE_LICENSE GPL-2.0-only)
  set(CPACK_RPM_PACKAGE_DESCRIPTION ${CPACK_PACKAGE_DESCRIPTION})
  set(CPACK_RPM_PACKAGE_AUTOREQPROV no)
  # It is compressed already.
  set(CPACK_DEBIAN_COMPRESSION_TYPE gzip)
  set(CPACK_RPM_COMPRESSION_TYPE gzip)
  return()
endif()

set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Containment for AI coding agents")
set(CPACK_PACKAGE_DESCRIPTION "Starts a command in a sandbox, filters its traffic in the host's kernel,
kills it when it breaks a policy, and keeps a signed record of each decision.")
# Every install() that names no component.
set(CPACK_INSTALL_CMAKE_PROJECTS ${CPACK_CORPOCLAW_BUILD} corpoclaw Unspecified /)
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/finish.cmake)

# No kernel is named: the program tries each feature that it needs.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "e2fsprogs, passwd")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "runc | containerd.io, ca-certificates, kmod")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "corpoclaw-kernel, qemu-system-x86, runsc, skopeo, apparmor, cryptsetup-bin")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst prerm postrm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${CPACK_CORPOCLAW_SCRIPTS}/)

set(CPACK_RPM_PACKAGE_LICENSE "Apache-2.0 AND (BSD-2-Clause OR GPL-2.0-only)")
set(CPACK_RPM_PACKAGE_DESCRIPTION ${CPACK_PACKAGE_DESCRIPTION})
set(CPACK_RPM_PACKAGE_REQUIRES "e2fsprogs, diffutils")
set(CPACK_RPM_PACKAGE_REQUIRES_POST /usr/sbin/groupadd)
set(CPACK_RPM_POST_INSTALL_SCRIPT_FILE ${CPACK_CORPOCLAW_SCRIPTS}/rpm-post)
set(CPACK_RPM_PRE_UNINSTALL_SCRIPT_FILE ${CPACK_CORPOCLAW_SCRIPTS}/rpm-preun)
set(CPACK_RPM_POST_UNINSTALL_SCRIPT_FILE ${CPACK_CORPOCLAW_SCRIPTS}/rpm-postun)
set(CPACK_RPM_USER_FILELIST "%config(noreplace) /etc/corpoclaw/agent.yaml")
# Only Debian's libcurl versions its symbols, and the header needs no pkg-config to be installed.
string(APPEND CPACK_RPM_SPEC_MORE_DEFINE "
%define __requires_exclude CURL_OPENSSL|pkg-config
%define __provides_exclude_from ^/usr/lib/corpoclaw/
Recommends: runc
Suggests: corpoclaw-kernel")
# Other packages own these.
set(CPACK_RPM_EXCLUDE_FROM_AUTO_FILELIST_ADDITION
    /usr/lib/pkgconfig /usr/lib/systemd /usr/lib/systemd/system /usr/share/man /usr/share/man/man1
    /usr/share/man/man5 /usr/share/bash-completion /usr/share/bash-completion/completions
    /usr/share/zsh /usr/share/zsh/site-functions /usr/share/fish
    /usr/share/fish/vendor_completions.d)
