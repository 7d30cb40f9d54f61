/* SPDX-License-Identifier: Apache-2.0 */
/* Honeytokens go only where the sandbox's own layer takes the write, and never over anything. */
#include "agent/rootfs/view.h"
#include "agent/sandbox/supervisor.h"
#include "agent/workspace/tree.h"
#include "base/alloc.h"
#include "base/fd.h"
#include "base/text.h"
#include "policy-compiler/taint.h"

struct planting {
	struct supervisor *supervisor;
	const struct honeytoken *token;
	const char *workspace;
	dev_t scratch_device, staged_device; /* the second is the first for a live workspace */
	bool done;
};

static void miss(struct supervisor *supervisor, const struct honeytoken *token, const char *why)
{
	struct buffer *missed = &supervisor->honeytokens.missed;
	_cleanup_free_ char *name = text_escaped(token->rule->path);

	buffer_printf(missed, "%s%s is not planted: %s", missed->size ? "; " : "", name, why);
}

static int write_file(int dir, const char *name, const struct buffer *text)
{
	_cleanup_close_ int fd = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	return fd < 0 ? -errno : fd_write_all(fd, text->data, text->size);
}

static int make_entry(void *context, const struct view_place *parent, const char *name,
                      bool is_last)
{
	struct planting *planting = context;
	const char *inside = text_path_below(parent->path.data, planting->workspace);
	uid_t owner = slot_workload_id();
	int r;

	if (parent->status.st_dev != planting->scratch_device &&
	    (!inside || parent->status.st_dev != planting->staged_device))
		return -EROFS;
	r = inside && is_last ? workspace_withhold(planting->supervisor->workspace, inside) : 0;
	if (r < 0)
		return r;
	if (is_last)
		r = write_file(parent->fd, name, &planting->token->decoy.text);
	else
		r = mkdirat(parent->fd, name, 0700) < 0 ? -errno : 0;
	if (r < 0)
		return r;
	if (inside && !is_last)
		strings_add(&planting->supervisor->honeytokens.made, xstrdup(inside));
	planting->done = is_last;
	return fchownat(parent->fd, name, owner, owner, AT_SYMLINK_NOFOLLOW) < 0 ? -errno : 0;
}

static void plant_file(struct planting planting, int root, struct honeytoken *token)
{
	struct supervisor *supervisor = planting.supervisor;
	_cleanup_place_ struct view_place place = VIEW_PLACE_NONE;
	_cleanup_free_ char *path = policy_expand_path(token->rule->path, supervisor->account->home,
	                                               supervisor->workspace_options.path);
	int r;

	planting.token = token;
	r = view_resolve(root, path,
	                 &(struct view_walk){ .make = make_entry, .context = &planting }, &place);
	if (r == -EROFS)
		return miss(supervisor, token,
		            "its folder is denied, read-only or a live workspace");
	if (r < 0 || !planting.done)
		return miss(supervisor, token, r ? strerror(-r) : "something is there already");
	token->path = xstrdup(view_place_path(&place));
	token->is_planted = true;
	supervisor->honeytokens.planted_files++;
	token->fd = TAKE_FD(place.fd);
}

int honeytokens_plant(struct supervisor *supervisor, struct error *err)
{
	_cleanup_place_ struct view_place workspace = VIEW_PLACE_NONE;
	struct honeytokens *all = &supervisor->honeytokens;
	struct planting planting = { .supervisor = supervisor };
	_cleanup_close_ int root = -1;
	struct stat scratch;
	int r;

	if (!all->count)
		return 0;
	root = open(supervisor->rootfs.root, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (root < 0 || stat(layer_scratch(supervisor->slot.layer), &scratch) < 0)
		return error_errno(err, errno, "cannot plant the honeytokens");
	r = view_resolve(root, supervisor->workspace_options.path, NULL, &workspace);
	if (r < 0)
		return error_errno(err, r, "cannot plant the honeytokens");
	planting.workspace = view_place_path(&workspace);
	planting.scratch_device = scratch.st_dev;
	planting.staged_device =
		supervisor->policy->live_workspace ? scratch.st_dev : workspace.status.st_dev;
	for (size_t i = 0; i < all->count; i++)
		if (!all->items[i].is_variable)
			plant_file(planting, root, &all->items[i]);
	return 0;
}

static bool is_set(const struct strings *environment, const char *name)
{
	for (size_t i = 0; i < environment->count; i++)
		if (text_starts_with(environment->items[i], name) &&
		    environment->items[i][strlen(name)] == '=')
			return true;
	return false;
}

void honeytokens_set_variables(struct supervisor *supervisor, struct strings *environment)
{
	struct honeytokens *all = &supervisor->honeytokens;

	for (struct honeytoken *token = all->items; token && token < all->items + all->count;
	     token++) {
		if (!token->is_variable)
			continue;
		token->is_planted = !is_set(environment, token->rule->path);
		if (token->is_planted)
			strings_add(environment,
			            xasprintf("%s=%s", token->rule->path, token->decoy.text.data));
		else
			miss(supervisor, token, "the variable has a value already");
	}
	if (all->count)
		supervisor_add_mechanism(supervisor, "detect.honeytokens", "planted",
		                         all->missed.data);
	if (all->missed.size)
		supervisor_notice(supervisor, "detect.honeytokens: %s", all->missed.data);
}

static void remove_entry(int top, const char *path, int flags)
{
	_cleanup_free_ char *parent = path_parent(path);
	_cleanup_close_ int dir = tree_open_folder(top, parent);

	if (dir >= 0)
		unlinkat(dir, path_name(path), flags);
}

/* Wherever it has been moved to. One that was changed is the command's work, and is left. */
static void uproot_file(const struct supervisor *supervisor, int top,
                        const struct honeytoken *token)
{
	_cleanup_free_ char *link = xasprintf("/proc/self/fd/%d", token->fd);
	_cleanup_free_ char *now = tree_read_link(AT_FDCWD, link);
	const char *path = now ? text_path_below(now, supervisor->rootfs.root) : NULL;
	const char *inside =
		path ? text_path_below(path - 1, supervisor->watching.watched.workspace) : NULL;
	const struct buffer *planted = &token->decoy.text;
	_cleanup_buffer_ struct buffer text = {};
	_cleanup_close_ int fd = -1;
	struct stat status;

	if (!inside || (fd = tree_open_file(top, inside, &status)) < 0)
		return;
	if (fd_read_all(fd, planted->size, &text) == 0 && text.size == planted->size &&
	    !memcmp(text.data, planted->data, text.size))
		remove_entry(top, inside, 0);
}

/* A folder that the command has put something in stays. */
void honeytokens_uproot(struct supervisor *supervisor)
{
	struct honeytokens *all = &supervisor->honeytokens;
	_cleanup_close_ int top = -1;

	if (all->planted_files && !supervisor->policy->live_workspace &&
	    supervisor->watching.watched.workspace)
		top = open(workspace_source(supervisor->workspace),
		           O_PATH | O_DIRECTORY | O_CLOEXEC);
	for (size_t i = 0; i < all->count; i++) {
		if (!all->items[i].path)
			continue;
		if (top >= 0)
			uproot_file(supervisor, top, &all->items[i]);
		closep(&all->items[i].fd);
	}
	for (size_t i = all->made.count; top >= 0 && i--;)
		remove_entry(top, all->made.items[i], AT_REMOVEDIR);
}
