/* SPDX-License-Identifier: Apache-2.0 */
/* Showing quarantined changes. diff(1) finds the hunks; all that it prints is escaped. */
#include "agent/cli/cli.h"
#include "agent/cli/workspace.h"
#include "agent/workspace/tool.h"
#include "base/alloc.h"
#include "base/json_text.h"
#include "base/text.h"
#include "evidence/event_time.h"

#define DIFF_PROGRAM "/usr/bin/diff"
#define DIFF_BYTES_MAX (8u << 20)

json_t *summary_json(const char *id, const struct inventory *inventory)
{
	bool known = inventory->workspace;

	return json_pack("{s:o, s:o?, s:s?, s:s?}", "id", json_escaped(id), "workspace",
	                 json_escaped(inventory->workspace), "time",
	                 known ? event_time_format(inventory->time_ns, 3).text : NULL, "reason",
	                 inventory->reason);
}

static json_t *version_json(const struct version *version)
{
	const char *type = S_ISDIR(version->mode) ? "folder" : "file";
	char mode[8];

	if (!version->mode)
		return json_null();
	if (version->target)
		return json_pack("{s:s, s:o}", "type", "symlink", "target",
		                 json_escaped(version->target));
	snprintf(mode, sizeof(mode), "%04o", version->mode & ALLPERMS);
	return json_pack("{s:s, s:s, s:I}", "type", type, "mode", mode, "size",
	                 (json_int_t)version->size);
}

json_t *change_json(const struct change *change)
{
	static const char *const states[] = {
		[CHANGE_PENDING] = "pending",  [CHANGE_APPLIED] = "written",
		[CHANGE_NEEDLESS] = "written", [CHANGE_CONFLICT] = "conflict",
		[CHANGE_FAILED] = "failed",
	};

	return json_pack("{s:o, s:s, s:s, s:s?, s:s?, s:o, s:o}", "path",
	                 json_escaped(change->path), "change", change_kind(change), "state",
	                 states[change->state], "held", hold_name(change->hold), "error",
	                 change->state == CHANGE_FAILED ? strerror(-change->error) : NULL, "old",
	                 version_json(&change->old), "new", version_json(&change->new));
}

/* Tabs and backslashes are too common in source code to escape. */
static void append_lines(struct buffer *out, char *text)
{
	while (text) {
		text_escape_message(out, strsep(&text, "\t"));
		if (text)
			buffer_append(out, "\t", 1);
	}
}

/* Its status is 1 when the files differ. */
static int run_diff(int old, int new, struct buffer *output, struct error *err)
{
	_cleanup_free_ char *from = xasprintf("/dev/fd/%d", old),
			    *to = xasprintf("/dev/fd/%d", new);
	const char *argv[] = { DIFF_PROGRAM, "-a", "-u", from, to, NULL };
	int r = tool_run(argv, (const int[]){ old, new }, 2, output);

	if (r < 0)
		return error_errno(err, r, "cannot run " DIFF_PROGRAM);
	return r > 1 ? error_set(err, EIO, "%s", output->data) : 0;
}

static int open_side(const struct changes *changes, const struct change *change, enum side side)
{
	if (S_ISREG(change_version(change, side)->mode))
		return changes_open(changes, change, side);
	return open("/dev/null", O_RDONLY | O_CLOEXEC);
}

/* A shell runs a script with a NUL in it, so what is held is shown even then. */
static bool is_shown(const struct changes *changes, const struct change *change, enum side side)
{
	_cleanup_buffer_ struct buffer text = {};

	return changes_read(changes, change, side, DIFF_BYTES_MAX, &text) != -EFBIG &&
	       (change->hold || !memchr(text.data, '\0', text.size));
}

/* Returns 1 when the contents are binary or too large to show. */
static int append_hunks(const struct changes *changes, const struct change *change,
                        struct buffer *out, struct error *err)
{
	_cleanup_buffer_ struct buffer output = {};
	_cleanup_close_ int old = -1, new = -1;
	char *at;
	int r;

	if (!S_ISREG(change->old.mode) && !S_ISREG(change->new.mode))
		return 0;
	if (!is_shown(changes, change, SIDE_OLD) || !is_shown(changes, change, SIDE_NEW))
		return 1;
	old = open_side(changes, change, SIDE_OLD);
	new = open_side(changes, change, SIDE_NEW);
	if (old < 0 || new < 0)
		return error_errno(err, MIN(old, new), "cannot read the stored %s", change->path);
	r = run_diff(old, new, &output, err);
	at = r < 0 ? NULL : strstr(output.data, "\n@@");
	for (at = at ? at + 1 : NULL; at && at < output.data + output.size;) {
		size_t length = strlen(at);

		append_lines(out, at);
		at += length + 1;
		if (at <= output.data + output.size)
			buffer_printf(out, "\\x00");
	}
	return r;
}

static void print_version(const char *side, const struct version *version)
{
	_cleanup_free_ char *target = version->target ? text_escaped(version->target) : NULL;

	if (target)
		printf("%s symlink to %s\n", side, target);
	else if (version->mode)
		printf("%s %s mode %04o\n", side, S_ISDIR(version->mode) ? "folder" : "file",
		       version->mode & ALLPERMS);
}

static void print_change(const struct change *change, const char *hunks, bool binary)
{
	_cleanup_free_ char *path = text_escaped(change->path);

	printf("%s %s\n", change_kind(change), path);
	if (change->hold)
		printf("held for review (%s)\n", hold_name(change->hold));
	if (change->state == CHANGE_CONFLICT)
		printf("conflicts with the host's own edit\n");
	if (change->old.mode != change->new.mode || change->new.target) {
		print_version("old", &change->old);
		print_version("new", &change->new);
	}
	if (binary)
		printf("binary or large: %jd -> %jd bytes\n", (intmax_t)change->old.size,
		       (intmax_t)change->new.size);
	if (!hunks)
		return;
	printf(S_ISREG(change->old.mode) ? "--- a/%s\n" : "--- /dev/null\n", path);
	printf(S_ISREG(change->new.mode) ? "+++ b/%s\n" : "+++ /dev/null\n", path);
	fputs(hunks, stdout);
}

int print_diff(const struct quarantine *quarantine, bool json, struct error *err)
{
	const struct changes *changes = &quarantine->changes;
	json_auto_t *list = json_array();
	json_t *whole;

	for (size_t i = 0; i < changes->count; i++) {
		const struct change *change = &changes->items[i];
		_cleanup_buffer_ struct buffer hunks = {};
		int binary = change->wanted ? append_hunks(changes, change, &hunks, err) : 0;

		if (binary < 0)
			return binary;
		if (change->wanted && json) {
			json_t *item = change_json(change);

			json_object_set_new(item, "diff",
			                    binary ? json_null() : json_string(hunks.data ?: ""));
			json_array_append_new(list, item);
		} else if (change->wanted) {
			print_change(change, hunks.data, binary);
		}
	}
	if (json) {
		whole = summary_json(quarantine->inventory.id, &quarantine->inventory);
		json_object_set(whole, "changes", list);
		cli_print_json(whole);
	}
	return 0;
}
