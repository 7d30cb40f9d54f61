/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/workspace/live.h"

#include <linux/openat2.h>
#include <sys/mount.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#define SET_ID (S_ISUID | S_ISGID)
#define REPORT_LINES_MAX 20

struct sighting {
	char *path;
	mode_t mode;
	uid_t uid;
	uint64_t changed_ns;
	int64_t stamp; /* never 0; differs once the file is changed or replaced */
};

struct survey {
	const struct live *live;
	struct holds *holds; /* or NULL */
	struct sighting *seen;
	size_t count;
	size_t unread;
	size_t lines;
};

static bool owner_can_search(const struct survey *survey, const struct tree_entry *entry)
{
	bool can;

	if (entry->status.st_uid == survey->live->owner.uid)
		return true; /* whatever its mode is now */
	if (identity_enter(&survey->live->owner) < 0)
		return true;
	can = faccessat(entry->dir, entry->name, X_OK, AT_EACCESS) == 0;
	identity_leave();
	return can;
}

static int sight(void *context, const struct tree_entry *entry)
{
	const struct stat *status = &entry->status;
	struct survey *survey = context;
	uint64_t changed = status->st_ctime * NS_PER_SECOND + status->st_ctim.tv_nsec;

	if (entry->error) {
		survey->unread++;
		return 0;
	}
	if (stat_is_same_file(status, &survey->live->state_dir))
		return TREE_SKIP;
	if (S_ISDIR(status->st_mode) && !owner_can_search(survey, entry))
		return TREE_SKIP;
	if (survey->holds)
		holds_notice(survey->holds, entry);
	*ARRAY_PUSH(survey->seen, survey->count) = (struct sighting){
		.path = xstrdup(entry->path),
		.mode = status->st_mode,
		.uid = status->st_uid,
		.changed_ns = changed,
		.stamp = (int64_t)(((changed * 31 + status->st_ino) * 31 + status->st_mode) << 1 |
		                   1),
	};
	return 0;
}

static void survey_free(struct survey *survey)
{
	for (size_t i = 0; i < survey->count; i++)
		free(survey->seen[i].path);
	free(survey->seen);
}

static void survey_report(struct survey *survey, struct buffer *report, const char *what,
                          const char *path)
{
	_cleanup_free_ char *shown = text_escaped(path);

	if (++survey->lines <= REPORT_LINES_MAX)
		buffer_printf(report, "%s: %s\n", what, shown);
}

static enum hold hold_of(const struct live *live, struct holds *holds, const struct sighting *seen)
{
	enum hold hold = holds_check(holds, seen->path, seen->mode);
	_cleanup_close_ int fd = -1;
	struct stat status;

	if (hold || S_ISDIR(seen->mode))
		return hold;
	if (holds_is_git_config(holds, seen->path))
		return HOLD_GIT_CONFIG;
	if (S_ISREG(seen->mode) && holds_may_be_policy(seen->path))
		fd = tree_open_file(live->tree, seen->path, &status);
	return fd >= 0 && file_looks_like_policy(fd) ? HOLD_POLICY : HOLD_NONE;
}

static void classify(struct live *live, struct holds *holds, const struct survey *survey)
{
	_cleanup_string_map_ struct string_map covered = {};

	for (size_t i = 0; i < survey->count; i++) {
		const struct sighting *seen = &survey->seen[i];
		enum hold hold = hold_of(live, holds, seen);
		size_t parent_length = MAX(path_name(seen->path) - seen->path - 1, 0);
		bool inside = string_map_get(&covered, seen->path, parent_length);

		if (hold || (seen->mode & SET_ID))
			string_map_set(&live->before, seen->path, seen->stamp);
		if (S_ISDIR(seen->mode) && (hold || inside))
			string_map_set(&covered, seen->path, true);
		/* The caller has the policy's own lists. */
		if (hold && hold != HOLD_PROTECTED && !inside)
			strings_add(&live->protected, xstrdup(seen->path));
	}
}

static int live_bind(struct live *live, int host, const struct identity *user,
                     const char *state_dir)
{
	struct stat top;

	live->tree = open_tree(host, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);
	if (live->tree < 0 || fstat(live->tree, &top) < 0 || stat(state_dir, &live->state_dir) < 0)
		return -errno;
	/* Root works in another user's folder as that user, so that new files are theirs. */
	live->owner = user->uid ? *user : (struct identity){ .uid = top.st_uid, .gid = top.st_gid };
	return 0;
}

int live_open(struct live *live, const struct workspace_options *options, struct holds *holds,
              struct error *err)
{
	_cleanup_(survey_free) struct survey survey = { .live = live, .holds = holds };
	int r = live_bind(live, holds->host, options->user, options->state_dir);

	if (r < 0)
		return error_errno(err, r, "cannot bind %s", options->path);
	r = idmap_mount(holds->host, &live->owner, options->host_id, options->mount_dir, err);
	if (r < 0)
		return error_wrap(err, r, "cannot share %s live", options->path);

	tree_walk(live->tree, sight, &survey);
	r = identity_enter(options->user);
	if (r < 0)
		return error_errno(err, r, "cannot act as user %u", options->user->uid);
	holds_resolve(holds);
	classify(live, holds, &survey);
	identity_leave();
	if (live->protected.count > LIVE_MOUNTS_MAX)
		return error_set(err, E2BIG,
		                 "%s has more than %d paths to protect; use a smaller folder",
		                 options->path, LIVE_MOUNTS_MAX);
	return 0;
}

static int strip_set_id(int tree, const char *path, uid_t owner)
{
	struct stat status;
	_cleanup_close_ int fd = tree_open_file(tree, path, &status);

	if (fd < 0)
		return fd == -ENOENT ? 0 : fd;
	if (status.st_uid != owner)
		return 0;
	return fchmod(fd, status.st_mode & ALLPERMS & ~SET_ID) < 0 ? -errno : 0;
}

static bool is_new(const struct live *live, const struct sighting *seen)
{
	return string_map_get(&live->before, seen->path, strlen(seen->path)) != seen->stamp;
}

static int strip_all(const struct live *live, struct survey *survey, uint64_t since_ns,
                     struct buffer *report, struct error *err)
{
	int r = 0;

	for (size_t i = 0; i < survey->count; i++) {
		const struct sighting *seen = &survey->seen[i];
		int stripped;

		if (!S_ISREG(seen->mode) || !(seen->mode & SET_ID) ||
		    seen->uid != live->owner.uid || seen->changed_ns < since_ns ||
		    !is_new(live, seen))
			continue;
		stripped = strip_set_id(live->tree, seen->path, live->owner.uid);
		if (stripped < 0)
			r = error_errno(err, stripped, "cannot clear the set-id bits of %s",
			                seen->path);
		else
			survey_report(survey, report, "setuid and setgid bits removed", seen->path);
	}
	if (survey->unread)
		buffer_printf(report, "paths too long or unreadable, and so not checked: %zu\n",
		              survey->unread);
	return r;
}

static void report_held(const struct live *live, struct holds *holds, struct survey *survey,
                        struct buffer *report)
{
	string_map_free(&holds->git_dirs); /* there may be new ones */
	for (size_t i = 0; i < survey->count; i++) {
		const struct sighting *seen = &survey->seen[i];
		enum hold hold = S_ISDIR(seen->mode) ? HOLD_NONE : hold_of(live, holds, seen);
		char what[80];

		if (!hold || !is_new(live, seen) ||
		    (holds_is_git_config(holds, seen->path) && S_ISREG(seen->mode) &&
		     holds_host_config_is_harmless(holds, seen->path)))
			continue;
		snprintf(what, sizeof(what), "review before use, new or changed (%s)",
		         hold_name(hold));
		survey_report(survey, report, what, seen->path);
	}
}

int live_finish(struct live *live, struct holds *holds, struct buffer *report, struct error *err)
{
	_cleanup_(survey_free) struct survey survey = { .live = live };
	int r;

	tree_walk(live->tree, sight, &survey);
	report_held(live, holds, &survey, report);
	r = strip_all(live, &survey, 0, report, err);
	if (survey.lines > REPORT_LINES_MAX)
		buffer_printf(report, "and %zu more\n", survey.lines - REPORT_LINES_MAX);
	return r;
}

int live_recover(const char *state_dir, const struct inventory *inventory, struct buffer *report,
                 struct error *err)
{
	_cleanup_close_ int host = file_open_resolved(AT_FDCWD, inventory->workspace,
	                                              O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
	_cleanup_(live_close) struct live live = { .tree = -1 };
	_cleanup_(survey_free) struct survey survey = { .live = &live };
	const struct identity user = { .uid = inventory->uid, .gid = inventory->gid };
	int r;

	if (host < 0)
		return 0; /* the folder is gone */
	r = live_bind(&live, host, &user, state_dir);
	if (r < 0)
		return error_errno(err, r, "cannot bind %s", inventory->workspace);
	tree_walk(live.tree, sight, &survey);
	return strip_all(&live, &survey, inventory->time_ns, report, err);
}

void live_close(struct live *live)
{
	closep(&live->tree);
	strings_free(&live->protected);
	string_map_free(&live->before);
}
