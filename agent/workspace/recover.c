/* SPDX-License-Identifier: Apache-2.0 */
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include "agent/workspace/live.h"
#include "agent/workspace/quarantine.h"
#include "agent/workspace/repository.h"
#include "agent/workspace/settle.h"
#include "base/alloc.h"

/* What the child that mounts the layer tells its parent, in memory that they share. */
struct answer {
	bool given;
	int r;
	bool raw_kept;
	const char *result; /* a literal */
	struct error err;
	char report[8192];
};

static int mount_and_settle(const char *state_dir, const char *sandbox_dir,
                            struct inventory *inventory, struct workspace_outcome *outcome,
                            struct error *err)
{
	_cleanup_free_ char *mount_point = path_join(sandbox_dir, "recovery");
	_cleanup_(overlay_close) struct overlay overlay = OVERLAY_INIT;
	_cleanup_close_ int dir = -1, top = -1, layer = -1;
	int r;

	if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
		return error_errno(err, errno, "cannot make a mount namespace");
	dir = open(sandbox_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (dir < 0 || (mkdir(mount_point, 0700) < 0 && errno != EEXIST))
		return error_errno(err, errno, "cannot write to %s", sandbox_dir);
	overlay.base = tree_open_folder(dir, BASE_DIR);
	if (overlay.base < 0)
		return error_errno(err, overlay.base, "cannot open %s/" BASE_DIR, sandbox_dir);
	r = layer_mount_orphan(sandbox_dir, mount_point, err);
	if (r < 0)
		return r;
	top = open(mount_point, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	layer = repository_open_on_layer(top, inventory->id);
	r = overlay_mount_again(&overlay, layer, mount_point, err);
	if (overlay.upper == -ENOENT)
		return 0; /* the power failed before the layer's first commit */
	if (r < 0)
		return r;
	return settle(&(struct settlement){ .state_dir = state_dir,
	                                    .sandbox_dir = dir,
	                                    .mount_dir = mount_point,
	                                    .overlay = &overlay,
	                                    .inventory = inventory,
	                                    .reason = "interrupted" },
	              outcome, err);
}

static int recover_staged(const char *state_dir, const char *sandbox_dir,
                          struct inventory *inventory, struct workspace_outcome *outcome,
                          struct error *err)
{
	struct answer *answer = mmap(NULL, sizeof(*answer), PROT_READ | PROT_WRITE,
	                             MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t child;
	int r;

	if (answer == MAP_FAILED)
		return error_errno(err, errno, "cannot map memory");
	child = fork();
	if (child == 0) {
		answer->r =
			mount_and_settle(state_dir, sandbox_dir, inventory, outcome, &answer->err);
		answer->result = outcome->result;
		answer->raw_kept = outcome->raw_kept;
		snprintf(answer->report, sizeof(answer->report), "%s", outcome->report.data ?: "");
		answer->given = true;
		_exit(EXIT_SUCCESS);
	}
	if (child > 0)
		TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
	if (answer->given) {
		r = answer->r < 0 ? error_set(err, answer->r, "%s", answer->err.message) : 0;
		outcome->result = answer->result;
		outcome->raw_kept = answer->raw_kept;
		buffer_append(&outcome->report, answer->report, strlen(answer->report));
	} else {
		r = error_set(err, ECHILD, "the process that reads the layer did not finish");
	}
	munmap(answer, sizeof(*answer));
	return r;
}

static int recover_one(const char *state_dir, const char *sandbox_dir, const char *id,
                       struct workspace_outcome *outcome, struct error *err)
{
	_cleanup_close_ int dir = open(sandbox_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	_cleanup_free_ char *stored = quarantine_path(state_dir, id, "/" INVENTORY_FILE);
	_cleanup_inventory_ struct inventory inventory = {};
	int r = dir < 0 ? -errno : inventory_read(dir, &inventory, NULL, err);

	*outcome = (struct workspace_outcome){ .result = "unchanged" };
	if (r == -ENOENT)
		return 0; /* never opened, or finished */
	if (r == 0 && inventory.live) {
		outcome->result = "live";
		return live_recover(state_dir, &inventory, &outcome->report, err);
	}
	if (access(stored, F_OK) == 0) {
		outcome->result = "quarantined"; /* it died just after that */
		return 0;
	}
	r = r ?: recover_staged(state_dir, sandbox_dir, &inventory, outcome, err);
	if (r == 0)
		return 0;
	outcome->result = "quarantined";
	if (!outcome->raw_kept)
		settle_keep_raw(state_dir, id, dir, outcome);
	return error_wrap(err, r, "cannot recover the workspace of %s", id);
}

int workspace_recover(const char *state_dir, const char *sandbox_dir, const char *id,
                      struct workspace_outcome *outcome, struct error *err)
{
	_cleanup_free_ char *second_dir = path_join(sandbox_dir, REPOSITORY_DIR);
	_cleanup_free_ char *second_id = xasprintf("%s" REPOSITORY_ID_SUFFIX, id);
	struct workspace_outcome part;
	int r = recover_one(state_dir, sandbox_dir, id, outcome, err);
	int second = recover_one(state_dir, second_dir, second_id, &part, r < 0 ? NULL : err);

	repository_add_outcome(outcome, &part);
	return r ?: second;
}
