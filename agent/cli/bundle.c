/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw bundle`, with `keygen`, `show` and `verify`. */
#include "agent/cli/bundle.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "agent/cli/author.h"
#include "agent/cli/cli.h"
#include "agent/cli/commands.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

int cli_read_bundle(const char *path, const struct signed_by *by, struct rollout *out,
                    struct error *err)
{
	_cleanup_buffer_ struct buffer text = {};
	int r = file_read(AT_FDCWD, path, 2 * ROLLOUT_SIZE_MAX, &text);

	if (r < 0)
		return error_errno(err, r, "cannot read %s", path);
	r = rollout_read(text.data ?: "", text.size, by, out, err);
	return r < 0 ? error_wrap(err, r, "%s:1:1", path) : 0;
}

static json_t *set_to_json(json_t *set)
{
	json_t *policies, *entry;
	const char *name;

	if (!set)
		return json_null();
	policies = json_object();
	json_object_foreach(set, name, entry)
		json_object_set(policies, name, json_object_get(entry, "digest"));
	return json_pack("{ss so}", "digest", policy_set_fingerprint(set).text, "policies",
	                 policies);
}

/* With `other`, only what differs from that. */
static void print_set(const char *title, json_t *set, json_t *other)
{
	const char *name;
	json_t *entry;

	if (!set)
		return;
	printf("%-10s %s\n", title, policy_set_fingerprint(set).text);
	json_object_foreach(set, name, entry) {
		const char *digest = policy_set_member_digest(set, name),
			   *was = policy_set_member_digest(other, name);

		if (strcmp(digest, was ?: "") != 0)
			printf("  %-24s %s%s\n", name, digest, other && !was ? " (new)" : "");
	}
	json_object_foreach(other, name, entry)
		if (!json_object_get(set, name))
			printf("  %-24s is not in it\n", name);
}

static void print_nodes(json_t *nodes)
{
	_cleanup_buffer_ struct buffer raw = {};
	_cleanup_free_ char *shown = NULL;
	json_t *values, *value;
	const char *label;
	size_t i;

	json_object_foreach(nodes, label, values) {
		buffer_printf(&raw, "%s%s=", raw.size ? " and " : "", label);
		json_array_foreach(values, i, value)
			buffer_printf(&raw, "%s%s", i ? "|" : "", json_string_value(value));
	}
	shown = text_escaped(raw.data ?: "");
	if (nodes)
		printf("The candidate is enforced where %s, and runs in shadow elsewhere.\n",
		       shown);
	else
		puts("The candidate runs in shadow.");
}

void cli_print_bundle(const struct rollout *rollout, bool json)
{
	const struct signed_text *origin = &rollout->origin;
	_cleanup_free_ char *signer = *origin->signer.name ? signed_actor(origin) : NULL;

	if (json)
		return cli_print_json(
			json_pack("{ss sI ss ss? so so sO? so}", "fleet", origin->fleet, "serial",
		                  (json_int_t)rollout->serial, "digest", origin->digest.text,
		                  "signer", signer, "current", set_to_json(rollout->current),
		                  "candidate", set_to_json(rollout->candidate), "nodes",
		                  rollout->nodes, "previous", set_to_json(rollout->previous)));
	printf("fleet %s, serial %" PRIu64 ", %s%s\n", origin->fleet, rollout->serial,
	       signer ? "signed by " : "signature not checked", signer ?: "");
	printf("%-10s %s\n", "bundle", origin->digest.text);
	print_set("current", rollout->current, NULL);
	print_set("previous", rollout->previous, rollout->current);
	print_set("candidate", rollout->candidate, rollout->current);
	if (rollout->candidate)
		print_nodes(rollout->nodes);
}

static int command_keygen(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw bundle keygen KEY --name NAME [--provider NAME]\n\n"
			 "Writes a new Ed25519 key to KEY, and its public half to KEY.pub. Prints "
			 "that,\n"
			 "for `fleet.keys` in the nodes' configuration.\n\n"
			 "  --name NAME       who holds it; the log shows that as the actor\n"
			 "  --provider NAME   make nothing: print the key that has the URI KEY "
			 "there\n",
		.options = (const struct option[]){ { "name", required_argument, NULL, 'N' },
		                                    { "provider", required_argument, NULL, 'P' },
		                                    {} },
	};
	_cleanup_(author_close) struct author author = AUTHOR_INIT;
	_cleanup_free_ char *public = NULL, *line = NULL;
	struct author_options options = {};
	struct error err;
	int r;

	while ((r = cli_next_option(&parser, argc, argv)) != -1)
		author_take_option(&options, r);
	if (argc - optind != 1 || !options.name || note_check_name(options.name, NULL) < 0)
		return cli_fail(EXIT_BAD_INPUT,
		                "give a file for the key, and --name NAME with no space or plus");
	options.key = argv[optind];
	if (!options.provider && lstat(options.key, &(struct stat){}) == 0)
		return cli_fail(EXIT_BAD_INPUT, "%s is there already", options.key);
	if ((!options.provider && signer_make_key(options.key, &err) < 0) ||
	    author_open(&options, &author, &err) < 0)
		return cli_fail(EXIT_BAD_INPUT, "%s", err.message);
	public = xasprintf("%s.pub", options.key);
	line = xasprintf("%s\n", note_key_format(&author.key).text);
	r = options.provider ? 0 : file_replace(AT_FDCWD, public, line, strlen(line), 0644, true);
	if (r < 0)
		return cli_fail(EXIT_BAD_INPUT, "cannot write %s: %s", public, strerror(-r));
	fputs(line, stdout);
	return EXIT_SUCCESS;
}

static int examine(const struct cli_parser *parser, bool verifies, int argc, char **argv)
{
	_cleanup_(rollout_free) struct rollout rollout = {};
	_cleanup_(trust_free) struct trust keys = {};
	struct signed_by by = { .keys = &keys };
	bool json = false;
	struct error err;
	int r;

	while ((r = cli_next_option(parser, argc, argv)) != -1) {
		if (r == 'k' && author_read_keys(optarg, &keys, &err) < 0)
			return cli_fail_in_file(EXIT_BAD_INPUT, &err);
		if (r == 'f')
			by.fleet = optarg;
		json |= r == 'j';
	}
	if (argc - optind != 1 || (verifies && !keys.count))
		return cli_fail(EXIT_BAD_INPUT, "give one bundle%s",
		                verifies ? ", and the public keys: --key FILE" : "");
	r = cli_read_bundle(argv[optind], verifies ? &by : NULL, &rollout, &err);
	if (r < 0)
		return cli_fail_in_file(r == -EKEYREJECTED ? EXIT_CHECK_FAILED : EXIT_BAD_INPUT,
		                        &err);
	cli_print_bundle(&rollout, json);
	return EXIT_SUCCESS;
}

static int command_show(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw bundle show FILE [--json]\n\n"
			 "Prints a bundle's policies and rollout. It checks no signature.\n",
		.options = cli_json_option,
	};

	return examine(&parser, false, argc, argv);
}

static int command_verify(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage =
			"Usage: corpoclaw bundle verify FILE --key FILE [--fleet NAME] [--json]\n\n"
			"Checks a bundle as a node does, but for its serial.\n\n"
			"  --key FILE        public keys, one a line; may be repeated\n"
			"  --fleet NAME      the fleet that it has to be for\n"
			"  --json            the bundle as one JSON object\n",
		.options = (const struct option[]){ { "key", required_argument, NULL, 'k' },
		                                    { "fleet", required_argument, NULL, 'f' },
		                                    { "json", no_argument, NULL, 'j' },
		                                    {} },
	};

	return examine(&parser, true, argc, argv);
}

int command_bundle(int argc, char **argv)
{
	static const struct cli_command commands[] = {
		{ "keygen", command_keygen, "make a key that signs bundles and orders" },
		{ "build", command_bundle_build,
		  "sign a folder's policies, to run in shadow first" },
		{ "promote", command_bundle_promote, "enforce them, on some nodes or on all" },
		{ "rollback", command_bundle_rollback, "go back to the policies before" },
		{ "show", command_show, "print what a bundle holds" },
		{ "verify", command_verify, "check a bundle's signature and policies" },
		{ "status", command_bundle_status, "show what this node, or each node, runs" },
		{},
	};

	return cli_dispatch("corpoclaw bundle", commands, argc, argv);
}
