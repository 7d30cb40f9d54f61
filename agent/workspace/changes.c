/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/workspace/changes.h"

#include <inttypes.h>
#include <sys/fsuid.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/text.h"

#define REPORT_LINES_MAX 20

int changes_open(const struct changes *changes, const struct change *change, enum side side)
{
	uid_t user = changes->acting_as ? changes->acting_as->uid : 0;
	struct stat status;
	char number[16];
	int fd;

	snprintf(number, sizeof(number), "%" PRIu32, change->number);
	/* Root's id alone opens any file, and a whole change of identity costs more than the open.
	 */
	if (user)
		setfsuid(0);
	fd = tree_open_file(changes->trees[side], changes->numbered ? number : change->path,
	                    &status);
	if (user) {
		setfsuid(user);
		if ((uid_t)setfsuid(-1) != user)
			abort(); /* the caller would go on to write as root */
	}
	return fd;
}

int changes_read(const struct changes *changes, const struct change *change, enum side side,
                 size_t limit, struct buffer *out)
{
	const struct version *version = change_version(change, side);
	_cleanup_close_ int fd = -1;

	buffer_extend(out, 0);
	if (!S_ISREG(version->mode))
		return 0;
	if ((uint64_t)version->size > limit)
		return -EFBIG;
	fd = changes_open(changes, change, side);
	return fd < 0 ? fd : fd_read_all(fd, limit, out);
}

static int compare(const void *a, const void *b)
{
	return strcmp(((const struct change *)a)->path, ((const struct change *)b)->path);
}

struct change *changes_find(const struct changes *changes, const char *path)
{
	const struct change key = { .path = (char *)path };

	if (!changes->count)
		return NULL;
	return bsearch(&key, changes->items, changes->count, sizeof(key), compare);
}

void changes_sort(struct changes *changes)
{
	if (changes->count)
		qsort(changes->items, changes->count, sizeof(struct change), compare);
}

void changes_free(struct changes *changes)
{
	for (size_t i = 0; i < changes->count; i++) {
		free(changes->items[i].path);
		free(changes->items[i].old.target);
		free(changes->items[i].new.target);
	}
	free(TAKE_PTR(changes->items));
	changes->count = 0;
}

const char *change_kind(const struct change *change)
{
	if (!change->old.mode)
		return "added";
	return change->new.mode ? "modified" : "deleted";
}

const char *hold_name(enum hold hold)
{
	static const char *const names[HOLD_COUNT] = {
		[HOLD_POLICY] = "policy",         [HOLD_GIT_HOOK] = "git-hook",
		[HOLD_GIT_CONFIG] = "git-config", [HOLD_GIT_LAYOUT] = "git-layout",
		[HOLD_SHELL] = "shell-config",    [HOLD_AGENT] = "agent-config",
		[HOLD_EDITOR] = "editor-config",  [HOLD_PROTECTED] = "protected",
	};

	return names[hold];
}

static bool is_trouble(const struct change *change)
{
	return change->state == CHANGE_CONFLICT || change->state == CHANGE_FAILED;
}

struct changes_tally changes_tally(const struct changes *changes)
{
	struct changes_tally tally = {};

	for (size_t i = 0; i < changes->count; i++) {
		const struct change *change = &changes->items[i];

		tally.any_applied |= change->state == CHANGE_APPLIED;
		tally.applied += change->state == CHANGE_APPLIED && !change_is_folder(change);
		tally.held += change->state == CHANGE_PENDING && change->hold;
		tally.conflicts += is_trouble(change);
		tally.open += change_is_open(change);
	}
	return tally;
}

void changes_report(const struct changes *changes, struct buffer *out)
{
	size_t lines = 0;

	for (size_t i = 0; i < changes->count; i++) {
		const struct change *change = &changes->items[i];

		if (!is_trouble(change) && !(change->state == CHANGE_PENDING && change->hold))
			continue;
		if (++lines > REPORT_LINES_MAX)
			continue;
		if (change->state == CHANGE_CONFLICT)
			buffer_printf(out, "conflict, the host's version stays: ");
		else if (change->state == CHANGE_FAILED)
			buffer_printf(out, "not written (%s): ", strerror(-change->error));
		else
			buffer_printf(out, "held for review (%s): ", hold_name(change->hold));
		text_escape(out, change->path, strlen(change->path));
		buffer_printf(out, "\n");
	}
	if (lines > REPORT_LINES_MAX)
		buffer_printf(out, "and %zu more\n", lines - REPORT_LINES_MAX);
}
