/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/workspace/workspace.h"

#include <linux/openat2.h>
#include <sys/mount.h>

#include "agent/workspace/live.h"
#include "agent/workspace/repository.h"
#include "agent/workspace/settle.h"
#include "agent/workspace/stage.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

struct workspace {
	struct workspace_options options;
	struct inventory
		inventory; /* also in the sandbox's folder, for as long as recovery has work */
	struct holds holds;
	struct overlay overlay;
	struct live live;
	struct buffer notes;
	struct repository_plan repository_plan;
	struct workspace *repository;
	int host;
	int sandbox_dir;
	bool finished;
};

DEFINE_CLEANUP(struct workspace *, workspace_close)

/* Any other folder in the state directory is its user's. */
static bool is_our_own(const struct workspace_options *options)
{
	static const char *const folders[] = {
		"boots",     "bpf",      "cni",      "collateral", "ended",      "evictions",
		"fleet",     "gpus",     "identity", "images",     "index",      "kept",
		"keys",      "layers",   "log",      "models",     "namespaces", "quarantine",
		"sandboxes", "services", "sinks",    "templates",  "tombstones",
	};
	const char *inside = text_path_below(options->path, options->state_dir);

	for (size_t i = 0; inside && i < ARRAY_SIZE(folders); i++)
		if (!*inside || text_path_below(inside, folders[i]))
			return true;
	return false;
}

static int open_host_folder(const struct workspace_options *options, struct error *err)
{
	_cleanup_close_ int fd = -1;
	int r;

	if (!strcmp(options->path, "/"))
		return error_set(err, EINVAL,
		                 "the workspace cannot be /; run in a project's folder, "
		                 "or name one with --workspace");
	if (is_our_own(options))
		return error_set(err, EINVAL,
		                 "the workspace cannot be part of the state directory %s",
		                 options->state_dir);
	r = identity_enter(options->user);
	if (r < 0)
		return error_errno(err, r, "cannot act as user %u", options->user->uid);
	fd = file_open_resolved(AT_FDCWD, options->path, O_RDONLY | O_DIRECTORY, 0,
	                        RESOLVE_NO_SYMLINKS);
	identity_leave();
	if (fd < 0)
		return error_errno(err, fd, "cannot open the workspace %s", options->path);
	if (tree_is_kernel_interface(fd))
		return error_set(err, EINVAL, "the workspace %s is on a kernel filesystem",
		                 options->path);
	return TAKE_FD(fd);
}

static void describe(struct inventory *inventory, const struct workspace_options *options)
{
	*inventory = (struct inventory){
		.id = xstrdup(options->id),
		.workspace = xstrdup(options->path),
		.time_ns = clock_ns(CLOCK_REALTIME_COARSE), /* the clock that files get */
		.uid = options->user->uid,
		.gid = options->user->gid,
		.live = options->live,
	};
	strings_extend(&inventory->policies, options->policies);
	strings_extend(&inventory->protected, options->denied);
	strings_extend(&inventory->protected, options->read_only);
}

static int open_staged(struct workspace *workspace, struct error *err)
{
	const struct workspace_options *options = &workspace->options;
	struct overlay *overlay = &workspace->overlay;
	_cleanup_close_ int layer =
		repository_open_on_layer(layer_root(options->layer), options->id);
	int r;

	if (mkdirat(workspace->sandbox_dir, BASE_DIR, 0700) < 0)
		return error_errno(err, errno, "cannot write to %s", options->sandbox_dir);
	overlay->base = tree_open_folder(workspace->sandbox_dir, BASE_DIR);
	if (overlay->base < 0)
		return error_errno(err, overlay->base, "cannot write to %s", options->sandbox_dir);
	r = stage_copy(options, workspace->host, overlay->base, &workspace->holds,
	               &workspace->notes, err);
	return r ?: overlay_mount(overlay, layer, options->mount_dir, err);
}

static int open_one(const struct workspace_options *options, struct workspace **out,
                    struct error *err)
{
	_cleanup_(workspace_closep) struct workspace *workspace = xcalloc(1, sizeof(*workspace));
	int r;

	*workspace = (struct workspace){
		.options = *options,
		.overlay = OVERLAY_INIT,
		.live.tree = -1,
		.host = open_host_folder(options, err),
		.sandbox_dir = -1,
		.finished = true, /* until it is open, there is nothing to lose */
	};
	if (workspace->host < 0)
		return workspace->host;
	workspace->sandbox_dir = open(options->sandbox_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (workspace->sandbox_dir < 0)
		return error_errno(err, errno, "cannot open %s", options->sandbox_dir);
	describe(&workspace->inventory, options);
	workspace->holds =
		(struct holds){ .inventory = &workspace->inventory, .host = workspace->host };

	r = options->live ? live_open(&workspace->live, options, &workspace->holds, err)
	                  : open_staged(workspace, err);
	if (r < 0)
		return r;
	r = inventory_write(workspace->sandbox_dir, &workspace->inventory, NULL, false);
	if (r < 0)
		return error_errno(err, r, "cannot write to %s", options->sandbox_dir);
	workspace->finished = false;
	*out = TAKE_PTR(workspace);
	return 0;
}

int workspace_open(const struct workspace_options *options, struct workspace **out,
                   struct error *err)
{
	struct workspace *workspace = NULL;
	struct repository_plan *plan;
	int r = open_one(options, &workspace, err);

	if (!workspace)
		return r;
	plan = &workspace->repository_plan;
	r = repository_plan(options, plan, &workspace->notes, err);
	if (r == 0 && plan->path)
		r = open_one(&plan->options, &workspace->repository, err);
	if (r < 0) {
		unlinkat(workspace->sandbox_dir, INVENTORY_FILE, 0);
		workspace->finished = true;
		workspace_close(workspace);
		return r;
	}
	*out = workspace;
	return 0;
}

const struct workspace_options *workspace_repository(const struct workspace *workspace)
{
	return workspace->repository ? &workspace->repository->options : NULL;
}

const char *workspace_source(const struct workspace *workspace)
{
	return workspace->options.mount_dir;
}

const char *const *workspace_protected(const struct workspace *workspace)
{
	return strings_list(&workspace->live.protected);
}

int workspace_withhold(struct workspace *workspace, const char *path)
{
	strings_add(&workspace->inventory.protected, xstrdup(path));
	guards_add(&workspace->holds.protected, workspace->options.path, path, HOLD_PROTECTED);
	return inventory_write(workspace->sandbox_dir, &workspace->inventory, NULL, false);
}

static int finish_one(struct workspace *workspace, enum workspace_ending ending,
                      struct workspace_outcome *outcome, struct error *err)
{
	const struct workspace_options *options = &workspace->options;
	bool write_back = ending == WORKSPACE_WRITE_BACK;
	const struct settlement settlement = {
		.state_dir = options->state_dir,
		.sandbox_dir = workspace->sandbox_dir,
		.mount_dir = options->mount_dir,
		.overlay = &workspace->overlay,
		.inventory = &workspace->inventory,
		.reason = write_back ? "review" : "stopped",
		.user = write_back ? options->user : NULL,
		.holds = write_back ? &workspace->holds : NULL,
	};
	int r = 0;

	*outcome = (struct workspace_outcome){ .report = workspace->notes };
	workspace->notes = (struct buffer){};
	if (options->live) {
		outcome->result = "live";
		r = live_finish(&workspace->live, &workspace->holds, &outcome->report, err);
	} else if (ending == WORKSPACE_DISCARD) {
		outcome->result = "discarded";
	} else {
		r = settle(&settlement, outcome, err);
	}
	workspace->finished = r == 0; /* else recovery may yet save something */
	if (workspace->finished)
		unlinkat(workspace->sandbox_dir, INVENTORY_FILE, 0);
	return r;
}

int workspace_finish(struct workspace *workspace, enum workspace_ending ending,
                     struct workspace_outcome *outcome, struct error *err)
{
	struct workspace_outcome part = {};
	int r = finish_one(workspace, ending, outcome, err), second = 0;

	if (workspace->repository)
		second = finish_one(workspace->repository, ending, &part, r < 0 ? NULL : err);
	repository_add_outcome(outcome, &part);
	return r ?: second;
}

bool workspace_is_finished(const struct workspace *workspace)
{
	return workspace->finished && (!workspace->repository || workspace->repository->finished);
}

void workspace_close(struct workspace *workspace)
{
	if (!workspace)
		return;
	if (workspace->repository && workspace->repository->finished)
		unlinkat(workspace->repository->sandbox_dir, LAYER_IMAGE, 0);
	workspace_close(workspace->repository);
	repository_plan_free(&workspace->repository_plan);
	overlay_close(&workspace->overlay);
	live_close(&workspace->live);
	if (workspace->sandbox_dir >= 0) {
		umount2(workspace->options.mount_dir, MNT_DETACH);
		if (workspace->finished)
			file_remove_tree(workspace->sandbox_dir, BASE_DIR);
	}
	holds_free(&workspace->holds);
	inventory_free(&workspace->inventory);
	buffer_free(&workspace->notes);
	closep(&workspace->host);
	closep(&workspace->sandbox_dir);
	free(workspace);
}
