/* SPDX-License-Identifier: Apache-2.0 */
#include "plugins/runc/lsm.h"

#include <glob.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/file.h"
#include "plugins/oci/program.h"

#define RULE "lsm-profile"
#define APPARMOR_FS "/sys/kernel/security/apparmor"
#define APPARMOR_PROFILE "corpoclaw-runc-1"
#define SELINUX_FS "/sys/fs/selinux"
#define SELINUX_LABEL "system_u:system_r:corpoclaw_sandbox_t:s0"

static bool apparmor_profile_is_loaded(void)
{
	glob_t found;
	bool loaded = !glob(APPARMOR_FS "/policy/profiles/" APPARMOR_PROFILE ".[0-9]*", GLOB_NOSORT,
	                    NULL, &found);

	globfree(&found);
	return loaded;
}

/* Returns NULL, or why the profile is not loaded. */
static const char *apparmor_load_profile(const char *lib_dir)
{
	_cleanup_free_ char *parser = NULL, *profile = NULL;
	pid_t pid;

	if (apparmor_profile_is_loaded())
		return NULL;
	parser = program_find("apparmor_parser");
	if (!parser)
		return "the kernel has AppArmor, but apparmor_parser is missing: install apparmor";
	profile = xasprintf("%s/runc.apparmor", lib_dir);
	if (!posix_spawn(&pid, parser, NULL, NULL,
	                 (char *[]){ parser, "--replace", "--skip-cache", "--quiet",
	                             "--config-file=/dev/null", profile, NULL },
	                 (char *[]){ NULL }))
		TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
	return apparmor_profile_is_loaded() ? NULL : "apparmor_parser could not load runc.apparmor";
}

/* The kernel takes a write of a label that its policy defines, and no other. */
static const char *selinux_check_label(void)
{
	if (file_printf(AT_FDCWD, SELINUX_FS "/context", "%s", SELINUX_LABEL) < 0)
		return "the host's SELinux policy does not define corpoclaw_sandbox_t";
	return NULL;
}

void lsm_configure(const struct corpoclaw_spec *spec, json_t *process)
{
	const char *obstacle = "neither AppArmor nor SELinux is active on the host";
	const char *mechanism = "none";

	if (access(APPARMOR_FS, F_OK) == 0) {
		obstacle = apparmor_load_profile(spec->lib_dir);
		if (!obstacle) {
			mechanism = "apparmor";
			json_object_set_new(process, "apparmorProfile",
			                    json_string(APPARMOR_PROFILE));
		}
	} else if (access(SELINUX_FS "/enforce", F_OK) == 0) {
		obstacle = selinux_check_label();
		if (!obstacle) {
			mechanism = "selinux";
			json_object_set_new(process, "selinuxLabel", json_string(SELINUX_LABEL));
		}
	}
	spec->report_mechanism(spec->context, RULE, mechanism, obstacle);
}
