/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A machine that is going to wait goes through a launch of `true` first, on an empty view and with
 * nothing of any user's. That pages in what the real launch needs of a lazily loaded snapshot, and
 * under emulation translates it. Each stream serves once, so the channel is then opened anew.
 */
#include "base/alloc.h"
#include "base/file.h"
#include "base/identity.h"
#include "base/pidfd.h"
#include "plugins/vm/sandbox.h"

#define PART_PATIENCE_MS 60000

static int make_view(const char *root)
{
	static const char *const folders[] = { "/proc", "/sys", "/dev", GUEST_REHEARSAL_SHARE };

	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		_cleanup_free_ char *path = xasprintf("%s%s", root, folders[i]);
		int r = file_make_dirs(AT_FDCWD, path, 0755);

		if (r < 0)
			return r;
	}
	return 0;
}

int rehearsal_begin(struct corpoclaw_sandbox *sandbox, struct error *err)
{
	_cleanup_free_ char *root = xasprintf("%s/rehearsal", sandbox->vm.spec->private_dir);
	_cleanup_close_ int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	_cleanup_buffer_ struct buffer order = {};
	struct corpoclaw_spec spec = *sandbox->vm.spec;
	int r = null < 0 ? -errno : make_view(root);

	spec.root = root;
	spec.shares = (const char *const[]){ GUEST_REHEARSAL_SHARE, NULL };
	spec.argv = (const char *const[]){ "true", NULL };
	spec.environment = (const char *const[]){ "PATH=/usr/bin:/bin", NULL };
	spec.directory = GUEST_REHEARSAL_SHARE;
	spec.uid = spec.gid = NOBODY;
	sandbox->phase = PHASE_REHEARSING;
	r = r ?: bridge_attach_stdio(&sandbox->bridge, (const int[]){ null, null, null });
	if (r < 0)
		return error_errno(err, r, "cannot prepare the guest's rehearsal");
	return streams_serve_files(sandbox, &spec, err) ?:
	       orders_describe_launch(sandbox, &spec, &order, err) ?:
	       orders_launch(sandbox, &order, err);
}

int rehearsal_end(struct corpoclaw_sandbox *sandbox, struct error *err)
{
	int r = bridge_part(&sandbox->bridge, PART_PATIENCE_MS, err);

	if (r < 0)
		return r;
	bridge_close(&sandbox->bridge);
	pidfd_end(&sandbox->file_server);
	closep(&sandbox->control.fd);
	sandbox->control = (struct control){ .fd = -1 };
	sandbox->rehearsed = true;
	sandbox->phase = PHASE_WAKING;
	return streams_open(sandbox, err) ?: orders_call(sandbox, err);
}
