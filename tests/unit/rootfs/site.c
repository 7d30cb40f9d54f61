/* SPDX-License-Identifier: Apache-2.0 */
#include "tests/unit/rootfs/site.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/cleanup.h"

#define USER_ID 1234 /* also the host id, so that the workspace needs no id mapping */

static const struct identity ada = { .uid = USER_ID, .gid = USER_ID };

struct rootfs_options site_options = {
	.directory = "/mnt/rootfs",
	.scratch = "/mnt/scratch",
	.state_dir = "/mnt/state",
	.user = &ada,
	.user_name = "ada",
	.home = HOME,
	.host_id = USER_ID,
	.hostname = "box",
	.nameserver = "192.0.2.1",
	.workspace = WORK,
	.workspace_source = WORK,
};
struct rootfs site_rootfs;
struct error site_error;

static bool shell(const char *root, const char *script)
{
	pid_t pid = fork();
	int status;

	cr_assert_geq(pid, 0);
	if (pid == 0) {
		if (root && (!freopen("/dev/null", "w", stdout) ||
		             !freopen("/dev/null", "w", stderr) || chroot(root) < 0 ||
		             identity_become(&ada) < 0 || chdir(site_options.workspace) < 0))
			abort();
		execle("/bin/sh", "sh", "-ec", script, NULL,
		       (char *[]){ "PATH=/usr/bin:/bin", NULL });
		abort();
	}
	cr_assert(waitpid(pid, &status, 0) == pid && WIFEXITED(status), "%s", script);
	return WEXITSTATUS(status) == 0;
}

void site_create(void)
{
	if (geteuid() != 0)
		cr_skip_test("needs root");
	cr_assert_eq(unshare(CLONE_NEWNS), 0);
	cr_assert_eq(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), 0);
	for (const char *const *folder = LIST("/home", "/opt", "/mnt"); *folder; folder++)
		cr_assert_eq(mount("site", *folder, "tmpfs", 0, "mode=755"), 0);
	umask(022);
	site_prepare("mkdir -p /mnt/rootfs /mnt/scratch /mnt/state " WORK);
}

void site_prepare(const char *script)
{
	_cleanup_free_ char *whole =
		xasprintf("%s\nchown -hR %d:%d " HOME, script, USER_ID, USER_ID);

	cr_assert(shell(NULL, whole), "%s", script);
}

int site_try_build(void)
{
	return rootfs_build(&site_options, &site_rootfs, &site_error);
}

void site_build(void)
{
	cr_assert_eq(site_try_build(), 0, "%s", site_error.message);
}

bool site_allows(const char *script)
{
	return shell(site_rootfs.root, script);
}

const struct rootfs_object *site_object(const char *path, bool is_mask)
{
	for (size_t i = 0; i < site_rootfs.object_count; i++)
		if (site_rootfs.objects[i].is_mask == is_mask &&
		    !strcmp(site_rootfs.objects[i].path, path))
			return &site_rootfs.objects[i];
	return NULL;
}
