/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw log checkpoint` and `corpoclaw log key`. */
#include "agent/cli/log.h"
#include "agent/verify/verify.h"
#include "base/alloc.h"
#include "evidence/base64.h"
#include "evidence/event_time.h"

static const struct cli_parser checkpoint_parser = {
	.usage =
		"Usage: corpoclaw log checkpoint [--json]\n"
		"\n"
		"Prints a signed checkpoint: a new one if the agent runs, and otherwise its last.\n"
		"Keep it off this host, for `log verify --checkpoint`.\n",
	.options = cli_json_option,
};

static const struct cli_parser key_parser = {
	.usage = "Usage: corpoclaw log key [--json]\n"
		 "       corpoclaw log key rotate [--json]\n"
		 "\n"
		 "Prints the public key that checks this node's log. `rotate` first has the old "
		 "key\n"
		 "hand over to a new one, and destroys the old. Who holds either can still "
		 "verify.\n",
	.options = cli_json_option,
};

int command_log_checkpoint(int argc, char **argv)
{
	_cleanup_(held_checkpoint_free) struct held_checkpoint held = {};
	_cleanup_buffer_ struct buffer root = {};
	bool json = cli_wants_json(&checkpoint_parser, argc, argv);
	int status = optind < argc ? cli_fail(EXIT_BAD_INPUT, "unexpected '%s'", argv[optind])
	                           : cli_fresh_checkpoint(&held);

	if (status)
		return status;
	base64_encode(&root, &held.says.root, HASH_SIZE);
	if (json)
		cli_print_json(json_pack("{ss sI ss ss ss}", "node", held.says.origin, "size",
		                         (json_int_t)held.says.size, "root", root.data, "time",
		                         event_time_format(held.says.time_ns, 9).text, "note",
		                         held.note));
	else
		fputs(held.note, stdout);
	return EXIT_SUCCESS;
}

int command_log_key(int argc, char **argv)
{
	_cleanup_(verify_basis_free) struct verify_basis basis = {};
	bool json = cli_wants_json(&key_parser, argc, argv);
	_cleanup_free_ char *path = xasprintf("%s/" LOG_PUBLIC_KEY_FILE, cli_state_dir());
	const struct note_key *key;
	struct error err;
	int r;

	if (optind < argc && (optind + 1 < argc || strcmp(argv[optind], "rotate") != 0))
		return cli_fail(EXIT_BAD_INPUT, "`log key` takes no argument but `rotate`");
	if (optind < argc && cli_request_checkpoint(true, &err) < 0)
		return cli_fail(EXIT_BAD_INPUT, "%s", err.message);
	r = verify_basis_add_key(&basis, path, &err);
	if (r == -ENOENT)
		return cli_fail(
			EXIT_BAD_INPUT,
			"there is no key in %s yet; the agent makes one when it first starts",
			cli_state_dir());
	if (r < 0)
		return cli_fail(EXIT_BAD_INPUT, "%s", err.message);
	key = &basis.trust.keys->key;
	if (json)
		cli_print_json(
			json_pack("{ss ss}", "node", key->name, "key", note_key_format(key).text));
	else
		puts(note_key_format(key).text);
	return EXIT_SUCCESS;
}
