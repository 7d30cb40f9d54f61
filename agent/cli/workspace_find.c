/* SPDX-License-Identifier: Apache-2.0 */
/* Which quarantines there are, and which one the user means. */
#include <grp.h>
#include <limits.h>
#include <pwd.h>

#include "agent/cli/cli.h"
#include "agent/cli/workspace.h"
#include "agent/workspace/workspace.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

static void summaries_add(struct summaries *summaries, int top, const char *name)
{
	_cleanup_close_ int dir = tree_open_folder(top, name);
	const char *dot = strchrnul(name, '.');
	struct summary summary = { .raw = !strcmp(dot, QUARANTINE_RAW_SUFFIX) };

	if (dir < 0 || (*dot && !summary.raw) || faccessat(dir, INVENTORY_FILE, F_OK, 0) < 0)
		return;
	if (inventory_read(dir, &summary.inventory, NULL, NULL) < 0)
		inventory_free(&summary.inventory);
	summary.id = xstrndup(name, dot - name);
	*ARRAY_PUSH(summaries->items, summaries->count) = summary;
}

/* A raw one has the time of its run's start, so it comes after what was unpacked from it. */
static int newest_first(const void *a, const void *b)
{
	uint64_t left = ((const struct summary *)a)->inventory.time_ns;
	uint64_t right = ((const struct summary *)b)->inventory.time_ns;

	return (left < right) - (left > right);
}

int summaries_load(struct summaries *out, struct error *err)
{
	_cleanup_free_ char *path = path_join(cli_state_dir(), QUARANTINE_DIR);
	_cleanup_close_ int top = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	_cleanup_strings_ struct strings names = {};
	int r = top < 0 ? -errno : tree_list(top, &names);

	if (r < 0 && r != -ENOENT)
		return error_errno(err, r, "cannot read %s", path);
	for (size_t i = 0; i < names.count; i++)
		summaries_add(out, top, names.items[i]);
	if (out->count)
		qsort(out->items, out->count, sizeof(*out->items), newest_first);
	return 0;
}

void summaries_free(struct summaries *summaries)
{
	for (size_t i = 0; i < summaries->count; i++) {
		free(summaries->items[i].id);
		inventory_free(&summaries->items[i].inventory);
	}
	free(summaries->items);
}

/* In a subfolder, the nearest workspace above it counts. */
static const struct summary *pick_by_folder(const struct summaries *summaries, struct error *err)
{
	_cleanup_free_ char *here = realpath(".", NULL);
	const struct summary *best = NULL;

	for (size_t i = 0; here && i < summaries->count; i++) {
		const char *workspace = summaries->items[i].inventory.workspace;

		if (workspace && text_path_below(here, workspace) &&
		    (!best || strlen(workspace) > strlen(best->inventory.workspace)))
			best = &summaries->items[i];
	}
	if (!best)
		error_format(err, 0,
		             "nothing is in quarantine for %s; see `corpoclaw workspace list`",
		             here ?: "this folder");
	return best;
}

const struct summary *summaries_pick(const struct summaries *summaries, const char *id,
                                     struct error *err)
{
	const struct summary *found = NULL;
	bool ambiguous = false;

	if (!id)
		return pick_by_folder(summaries, err);
	for (size_t i = 0; *id && i < summaries->count; i++) {
		const struct summary *summary = &summaries->items[i];

		if (!strcmp(summary->id, id))
			return summary;
		if (!text_starts_with(summary->id, id))
			continue;
		found = found ?: summary;
		ambiguous |= strcmp(found->id, summary->id) != 0;
	}
	if (ambiguous)
		error_format(err, 0, "more than one id starts with '%s'", id);
	else if (!found)
		error_format(err, 0, "you have no quarantine '%s'; see `corpoclaw workspace list`",
		             id);
	return ambiguous ? NULL : found;
}

static int unpack(const char *id, const char *path, struct error *err)
{
	_cleanup_free_ char *raw = quarantine_path(cli_state_dir(), id, QUARANTINE_RAW_SUFFIX);
	struct workspace_outcome outcome;
	int r = workspace_recover(cli_state_dir(), raw, id, &outcome, err);

	buffer_free(&outcome.report);
	if (r == 0 && access(path, F_OK) < 0)
		return error_set(err, ENOENT, "%s holds no change that can be unpacked", raw);
	if (r == 0 && !outcome.raw_kept)
		file_remove_tree(AT_FDCWD, raw);
	return r;
}

static int become(uid_t uid, gid_t gid)
{
	_cleanup_free_ gid_t *groups = xcalloc(NGROUPS_MAX, sizeof(*groups));
	const struct passwd *account = getpwuid(uid);
	int count = NGROUPS_MAX;

	if (!account || getgrouplist(account->pw_name, gid, groups, &count) < 0)
		count = 0;
	return identity_become(&(struct identity){ uid, gid, groups, count });
}

int summary_adopt(const struct summary *summary, struct error *err)
{
	_cleanup_free_ char *path = quarantine_path(cli_state_dir(), summary->id, "");
	int r = summary->raw ? unpack(summary->id, path, err) : 0;
	struct stat status;

	if (r < 0)
		return r;
	if (lstat(path, &status) < 0)
		return error_errno(err, errno, "cannot open %s", path);
	r = geteuid() == 0 && status.st_uid != 0 ? become(status.st_uid, status.st_gid) : 0;
	return r < 0 ? error_errno(err, r, "cannot act as user %u", status.st_uid) : 0;
}
