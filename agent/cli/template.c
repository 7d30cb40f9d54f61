/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw template`, but for its `build`. */
#include "agent/cli/template.h"

#include "agent/cli/cli.h"
#include "agent/cli/commands.h"
#include "agent/template/build.h"
#include "agent/template/host.h"
#include "agent/template/stored.h"
#include "agent/template/template.h"
#include "agent/workspace/collections.h"
#include "base/json_text.h"
#include "base/text.h"

#define ROW "%-20s  %-19s  %-20s  %-20s  %s\n"
#define SHORT_DIGEST 19
#define SHORT_TIME 19

#define _cleanup_stored_ _cleanup_(stored_close)

int template_require_root(const char *name, struct error *err)
{
	Corpoclaw__TemplateRequest action = CORPOCLAW__TEMPLATE_REQUEST__INIT;

	if (geteuid() == 0)
		return 0;
	action.name = (char *)name;
	if (name)
		template_log_action(cli_state_dir(), &action, err);
	return error_set(err, EPERM, "only root may manage templates; use sudo");
}

/* The one operand. Exits without it. */
static const char *parse_name(const struct cli_parser *parser, int argc, char **argv, bool *json)
{
	struct error err;

	*json = cli_wants_json(parser, argc, argv);
	if (argc != optind + 1)
		exit(cli_fail(EXIT_BAD_INPUT, "give the name of one template; see --help"));
	if (store_check_name(argv[optind], &err) < 0)
		exit(cli_fail(EXIT_BAD_INPUT, "%s", err.message));
	return argv[optind];
}

static json_t *to_json(const char *name, const struct stored *stored)
{
	json_t *json = json_pack("{ss ss}", "name", name, "digest", stored->digest);

	json_object_update_missing(json, stored->manifest.json);
	return json;
}

static void print_row(const char *name, const struct stored *stored)
{
	const struct manifest *manifest = &stored->manifest;
	_cleanup_free_ char *source = text_escaped(manifest->source
	                                                   ?: manifest->platform ? "confidential"
	                                                                         : "-");
	char digest[SHORT_DIGEST + 1], created[SHORT_TIME + 2], snapshot[64];

	snprintf(digest, sizeof(digest), "%s", stored->digest);
	snprintf(created, sizeof(created), "%.*sZ", SHORT_TIME, manifest->created);
	snprintf(snapshot, sizeof(snapshot), "%s/%s", manifest->runtime ?: "",
	         manifest->emulated ? "tcg" : "kvm");
	printf(ROW, name, digest, created, manifest->runtime ? snapshot : "-", source);
}

static void list_one(const char *name, bool json)
{
	_cleanup_stored_ struct stored stored;
	struct error err;
	int r = stored_open(cli_state_dir(), name, false, &stored, &err);

	if (json)
		cli_print_json(
			r < 0 ? json_pack("{ss so}", "name", name, "error", json_shown(err.message))
			      : to_json(name, &stored));
	else if (r < 0)
		printf(ROW, name, "-", "-", "-", "cannot be read; see `template verify`");
	else
		print_row(name, &stored);
}

static int template_list(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw template list [--json]\n",
		.options = cli_json_option,
	};
	_cleanup_strings_ struct strings names = {};
	bool json = cli_only_json(&parser, argc, argv);
	struct error err;

	if (template_require_root(NULL, &err) < 0 || store_list(cli_state_dir(), &names, &err) < 0)
		return cli_fail(EXIT_BAD_INPUT, "%s", err.message);
	if (!json)
		printf(ROW, "NAME", "DIGEST", "BUILT", "SNAPSHOT", "ROOT DISK");
	for (size_t i = 0; i < names.count; i++)
		list_one(names.items[i], json);
	return EXIT_SUCCESS;
}

/* A line for each value, under the path that it has in the JSON. */
static void print_fields(struct buffer *path, json_t *value)
{
	size_t length = path->size;
	const char *key;
	json_t *member;

	if (!json_is_object(value)) {
		_cleanup_free_ char *json = json_dumps(value, JSON_ENCODE_ANY);
		_cleanup_free_ char *text = text_escaped(json_string_value(value) ?: json);
		_cleanup_free_ char *label = text_escaped(path->data);

		printf("%-32s %s\n", label, text);
	}
	json_object_foreach(value, key, member) {
		buffer_printf(path, "%s%s", length ? " " : "", key);
		print_fields(path, member);
		buffer_truncate(path, length);
	}
}

static int failure_status(int code)
{
	return code == -ENOENT || code == -EPERM ? EXIT_BAD_INPUT : EXIT_CHECK_FAILED;
}

static int template_show(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw template show NAME [--json]\n\nPrints its manifest.\n",
		.options = cli_json_option,
	};
	_cleanup_stored_ struct stored stored = STORED_INIT;
	_cleanup_buffer_ struct buffer path = {};
	json_auto_t *fields = NULL;
	bool json = false;
	const char *name = parse_name(&parser, argc, argv, &json);
	struct error err;
	int r = template_require_root(NULL, &err)
	                ?: stored_open(cli_state_dir(), name, false, &stored, &err);

	if (r < 0)
		return cli_fail(failure_status(r), "%s", err.message);
	fields = to_json(name, &stored);
	if (json)
		cli_print_json(json_incref(fields));
	else
		print_fields(&path, fields);
	return EXIT_SUCCESS;
}

static int check_host(const struct stored *stored, struct error *err)
{
	struct corpoclaw_message vmm;
	int r;

	if (!stored->manifest.runtime)
		return 0;
	r = vmm_identify(stored->manifest.runtime, &vmm, err);
	if (r < 0)
		return error_wrap(err, ESTALE, "its snapshot cannot be restored here");
	return stored_check_host(stored, vmm.text, err);
}

static int template_verify(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw template verify NAME [--json]\n\nHashes all of its "
			 "files, "
			 "and checks that this host can restore it.\n",
		.options = cli_json_option,
	};
	_cleanup_stored_ struct stored stored = STORED_INIT;
	bool json = false;
	const char *name = parse_name(&parser, argc, argv, &json);
	struct error err;
	int r = template_require_root(NULL, &err)
	                ?: stored_open(cli_state_dir(), name, false, &stored, &err);

	r = r ?: stored_check(&stored, CHECK_ALL, &err) ?: check_host(&stored, &err);
	if (r < 0 && (!json || failure_status(r) == EXIT_BAD_INPUT))
		return cli_fail(failure_status(r), "%s", err.message);
	if (json)
		cli_print_json(json_pack("{ss sb ss* so*}", "name", name, "ok", !r, "digest",
		                         stored.digest, "error",
		                         r ? json_shown(err.message) : NULL));
	else
		printf("%s is whole: %s\n", name, stored.digest);
	return r ? EXIT_CHECK_FAILED : EXIT_SUCCESS;
}

static int template_remove(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw template remove NAME\n\nMachines that run from it go "
			 "on, and "
			 "its files go with the last of them.\n",
	};
	Corpoclaw__TemplateRequest action = CORPOCLAW__TEMPLATE_REQUEST__INIT;
	const char *name = parse_name(&parser, argc, argv, &(bool){ false });
	_cleanup_free_ char *digest = template_peek_digest(cli_state_dir(), name);
	struct error err;
	int r = template_require_root(name, &err);

	action.name = (char *)name;
	action.digest = digest;
	action.remove = true;
	if (!r && digest)
		r = template_log_action(cli_state_dir(), &action, &err);
	r = r ?: store_remove(cli_state_dir(), name, &err);
	return r < 0 ? cli_fail(EXIT_BAD_INPUT, "%s", err.message) : EXIT_SUCCESS;
}

int command_template(int argc, char **argv)
{
	static const struct cli_command commands[] = {
		{ "build", command_template_build, "make one from an image or a folder" },
		{ "seal", command_template_seal, "make a confidential guest, to carry to a host" },
		{ "import", command_template_import, "make one from such a guest" },
		{ "list", template_list, "list them" },
		{ "show", template_show, "print one's manifest" },
		{ "verify", template_verify, "check one's files, and that it fits this host" },
		{ "remove", template_remove, "delete one" },
		{},
	};

	return cli_dispatch("corpoclaw template", commands, argc, argv);
}
