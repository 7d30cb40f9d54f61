/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw state`: what runs have kept for later ones. The files are the user's own. */
#include <inttypes.h>

#include "agent/cli/ask.h"
#include "agent/cli/cli.h"
#include "agent/cli/commands.h"
#include "agent/kept/locker.h"
#include "agent/workspace/tree.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/strings.h"
#include "base/text.h"
#include "evidence/event_time.h"

struct kept {
	int locker;
	const char *file;
	char *name;
	json_t *label; /* NULL if it cannot be read */
	struct stat status;
};

struct choice {
	const char *name;
	const char *user;
	char *workspace; /* escaped, as in a label; NULL for all */
	bool json;
	size_t count;
};

typedef int visitor(struct choice *choice, const struct kept *kept);

static const char *field(const struct kept *kept, const char *key)
{
	return json_member_text(kept->label, key);
}

static int list_sorted(int dir, struct strings *names)
{
	int r = dir < 0 ? dir : tree_list(dir, names);

	if (names->count)
		qsort((void *)names->items, names->count, sizeof(char *), strings_compare);
	return r;
}

static int visit_locker(int top, const char *owner, visitor *visit, struct choice *choice)
{
	_cleanup_close_ int locker = tree_open_folder(top, owner);
	_cleanup_strings_ struct strings files = {};
	int r = list_sorted(locker, &files);

	for (size_t i = 0; !r && i < files.count; i++) {
		struct kept kept = { locker, files.items[i],
			             .name = xstrndup(files.items[i],
			                              strcspn(files.items[i], ".")) };
		_cleanup_close_ int fd = locker_take(locker, kept.file, &kept.status, &kept.label);

		if (*kept.name && fd != -ENOENT)
			r = visit(choice, &kept);
		json_decref(kept.label);
		free(kept.name);
	}
	return r;
}

/* Root visits every account's. */
static int visit_all(visitor *visit, struct choice *choice)
{
	_cleanup_free_ char *path = path_join(cli_state_dir(), LOCKER_FOLDER);
	_cleanup_close_ int top = open(path, (geteuid() ? O_PATH : O_RDONLY) | O_CLOEXEC);
	int r = top < 0 ? -errno : 0;
	_cleanup_strings_ struct strings owners = {};

	if (geteuid())
		strings_add(&owners, xasprintf("%u", geteuid()));
	else
		r = r ?: list_sorted(top, &owners);
	for (size_t i = 0; !r && i < owners.count; i++)
		r = visit_locker(top, owners.items[i], visit, choice);
	return r < 0 && r != -ENOENT ? cli_fail(EXIT_BAD_INPUT, "%s: %s", path, strerror(-r)) : 0;
}

static void print_column(const char *text, int width)
{
	_cleanup_free_ char *escaped = text_escaped(text);

	printf("%-*s%s", width, escaped, width ? "  " : "\n");
}

static int print(struct choice *choice, const struct kept *kept)
{
	const struct time_text time =
		event_time_format((uint64_t)kept->status.st_mtime * NS_PER_SECOND, 1);
	const char *workspace = field(kept, "workspace");
	_cleanup_free_ char *name = text_escaped(kept->name);

	if (choice->json) {
		cli_print_json(json_pack(
			"{ss ss ss ss? ss ss sI sb}", "name", name, "tenant", field(kept, "tenant"),
			"user", field(kept, "user"), "workspace", *workspace ? workspace : NULL,
			"sandbox", field(kept, "sandbox"), "time", time.text, "bytes",
			(json_int_t)kept->status.st_size, "damaged", !kept->label));
		return 0;
	}
	print_column(kept->name, 12);
	print_column(field(kept, "user"), 10);
	print_column(field(kept, "tenant"), 10);
	printf("%8" PRId64 "K  %.19sZ  ", (int64_t)(kept->status.st_size + 1023) / 1024, time.text);
	if (!*workspace)
		workspace = kept->label ? "(every one)" : "(damaged)";
	print_column(workspace, 0);
	return 0;
}

static int state_list(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw state list [--json]\n\n"
			 "Lists the states that your runs have kept; for root, everyone's.\n",
		.options = cli_json_option,
	};
	struct choice choice = { .json = cli_only_json(&parser, argc, argv) };

	if (!choice.json)
		printf("%-12s  %-10s  %-10s  %9s  %-20s  %s\n", "NAME", "USER", "TENANT", "SIZE",
		       "KEPT", "WORKSPACE");
	return visit_all(print, &choice);
}

static void log_drop(const struct kept *kept)
{
	Corpoclaw__WorkspaceRequest action = CORPOCLAW__WORKSPACE_REQUEST__INIT;

	action.quarantine = kept->name;
	action.drop = action.of_state = true;
	action.options = (char *)field(kept, "workspace");
	cli_log_own_action(&action);
}

static bool is_chosen(const struct choice *choice, const struct kept *kept)
{
	const char *user = field(kept, "user"), *workspace = field(kept, "workspace");

	if (strcmp(kept->name, choice->name) != 0)
		return false;
	if (!kept->label)
		return true;
	if (choice->workspace && *workspace && strcmp(workspace, choice->workspace) != 0)
		return false;
	if (choice->user)
		return !strcmp(user, choice->user);
	return geteuid() || !strcmp(user, "root") || *cli_sudo_account(kept->status.st_uid);
}

static int drop(struct choice *choice, const struct kept *kept)
{
	if (!is_chosen(choice, kept))
		return 0;
	log_drop(kept);
	if (unlinkat(kept->locker, kept->file, 0) < 0 && errno != ENOENT)
		return -errno;
	choice->count++;
	return 0;
}

static int state_drop(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw state drop NAME [--workspace DIR | --all] [--user U]\n\n"
			 "Deletes a kept state, so that the next run starts without it. A login in "
			 "it\n"
			 "stays valid until you revoke it with its service.\n\n"
			 "  --workspace DIR  that of runs in DIR; by default the current folder\n"
			 "  --all            those of every workspace\n"
			 "  --user U         root only: that user's, in place of your own\n",
		.options = (const struct option[]){ { "workspace", required_argument, NULL, 'w' },
		                                    { "all", no_argument, NULL, 'a' },
		                                    { "user", required_argument, NULL, 'u' },
		                                    {} },
	};
	_cleanup_free_ char *real = NULL, *escaped = NULL;
	const char *folder = NULL;
	struct choice choice = {};
	bool all = false;
	int status;

	for (int option; (option = cli_next_option(&parser, argc, argv)) >= 0;) {
		all |= option == 'a';
		if (option != 'a')
			*(option == 'w' ? &folder : &choice.user) = optarg;
	}
	if (argc - optind != 1 || (all && folder))
		return cli_fail(EXIT_BAD_INPUT,
		                "state drop takes one name, and --workspace or --all");
	folder = folder ?: ".";
	real = realpath(folder, NULL); /* it may be gone */
	escaped = text_escaped(real ?: folder);
	choice.name = argv[optind];
	choice.workspace = all ? NULL : escaped;
	status = visit_all(drop, &choice);
	if (!status && !choice.count)
		return cli_fail(EXIT_CHECK_FAILED, "no state '%s' is kept for %s; see `corpoclaw state list`",
		                choice.name, all ? "that user" : real ?: folder);
	if (choice.count)
		printf("dropped %zu\n", choice.count);
	return status;
}

int command_state(int argc, char **argv)
{
	static const struct cli_command commands[] = {
		{ "list", state_list, "list what runs have kept" },
		{ "drop", state_drop, "delete a state, with any login in it" },
		{},
	};

	return cli_dispatch("corpoclaw state", commands, argc, argv);
}
