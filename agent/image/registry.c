/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/image/registry.h"

#include <openssl/sha.h>
#include <pwd.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>

#include "agent/image/child.h"
#include "agent/image/protocol.h"
#include "base/alloc.h"

#define COPY "image"

static const char *find_skopeo(void)
{
	static const char *const places[] = { "/usr/local/bin/skopeo", "/usr/bin/skopeo" };

	for (size_t i = 0; i < ARRAY_SIZE(places); i++)
		if (access(places[i], X_OK) == 0)
			return places[i];
	return NULL;
}

static _Noreturn void become_skopeo(const struct identity *user, const char *const *argv)
{
	const struct passwd *account = getpwuid(user->uid);
	char *runtime_dir = xasprintf("/run/user/%u", user->uid);
	bool has_home = account && access(account->pw_dir, F_OK) == 0;
	char *environment[] = {
		"PATH=/usr/local/bin:/usr/bin:/bin",
		xasprintf("HOME=%s", has_home ? account->pw_dir : "/tmp"),
		/* Without this, skopeo looks for logins in a folder that only root may search. */
		user->uid ? xasprintf("XDG_RUNTIME_DIR=%s",
		                      access(runtime_dir, F_OK) ? "/tmp" : runtime_dir)
			  : NULL,
		NULL,
	};

	/* The user cannot reach our folder by its own path. */
	if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0 ||
	    mount(".", "/tmp", NULL, MS_BIND, NULL) < 0 || chdir("/tmp") < 0)
		image_child_fail("give skopeo a folder");
	errno = -identity_become(user);
	if (errno || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
		image_child_fail("become the user");
	execve(argv[0], (char *const *)argv, environment);
	image_child_fail("run skopeo");
}

/* argv[0] is filled in here. */
static int run_skopeo(const struct identity *user, int folder, const char **argv,
                      struct buffer *output, struct error *err)
{
	struct image_child child;
	int r;

	argv[0] = find_skopeo();
	if (!argv[0])
		return error_set(
			err, ENOENT,
			"pulling from a registry needs skopeo: install it, or give the path "
			"of an OCI layout or of a `docker save` archive");
	if (fchown(folder, user->uid, user->gid) < 0)
		return error_errno(err, errno, "cannot give skopeo a folder");
	r = image_child_fork(&child, folder, (const int[]){ -1, -1 }, err);
	if (r == 0)
		become_skopeo(user, argv);
	if (r > 0)
		r = image_child_finish(&child, "it", output, err);
	return r < 0 ? error_wrap(err, r, "skopeo") : 0;
}

int image_registry_resolve(struct image_reference *reference, const struct identity *user,
                           int folder, struct error *err)
{
	_cleanup_free_ char *source =
		xasprintf("docker://%s:%s", reference->name, reference->tag ?: "latest");
	const char *argv[] = { NULL, "--command-timeout=1m", "inspect", "--raw", source, NULL };
	_cleanup_buffer_ struct buffer manifest = {};
	uint8_t hash[SHA256_DIGEST_LENGTH];
	char hex[DIGEST_HEX_LENGTH + 1];
	int r = run_skopeo(user, folder, argv, &manifest, err);

	if (r < 0)
		return r;
	text_hex(hex, SHA256((uint8_t *)manifest.data, manifest.size, hash), sizeof(hash));
	reference->digest = xasprintf(DIGEST_PREFIX "%s", hex);
	return 0;
}

int image_registry_pull(const struct image_reference *reference, const struct identity *user,
                        int folder, struct error *err)
{
	_cleanup_free_ char *source =
		xasprintf("docker://%s@%s", reference->name, reference->digest);
	const char *target = "dir:" COPY; /* the form that keeps the manifest, and so its digest */
	const char *argv[] = {
		NULL, "--command-timeout=1h", "copy", "--quiet", source, target, NULL
	};
	_cleanup_buffer_ struct buffer output = {};
	int r = run_skopeo(user, folder, argv, &output, err);

	if (r < 0)
		return r;
	r = image_open_as(user, folder, COPY);
	return r < 0 ? error_errno(err, r, "cannot open what skopeo pulled") : r;
}
