/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw model`, but for its `pull` and `import`. */
#include "agent/cli/model.h"

#include "agent/cli/ask.h"
#include "agent/cli/cli.h"
#include "agent/cli/commands.h"
#include "agent/model/blob.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/json_text.h"
#include "base/status_line.h"
#include "evidence/event_time.h"

#define ROW "%-*s  %-71s  %9s  %s\n"

int model_log_action(const char *action, const char *name, const char *detail, struct error *err)
{
	Corpoclaw__ModelRequest request = CORPOCLAW__MODEL_REQUEST__INIT;

	request.action = (char *)action;
	request.name = (char *)name;
	request.detail = (char *)detail;
	return cli_ask(CLIENT_START, AGENT_REQUEST(MODEL, .model = &request), NULL, err);
}

void model_require_root(const char *action)
{
	struct error unread;

	if (geteuid() == 0)
		return;
	if (action)
		model_log_action(action, "", "", &unread);
	exit(cli_fail(EXIT_BAD_INPUT, "only root may manage models; use sudo"));
}

void model_take_name(int argc, char **argv, struct model_name *out)
{
	struct error err;

	if (argc != optind + 1)
		exit(cli_fail(EXIT_BAD_INPUT, "give the name of one model; see --help"));
	if (model_parse_name(argv[optind], out, &err) < 0)
		exit(cli_fail(EXIT_BAD_INPUT, "%s", err.message));
}

struct model_size model_size_text(uint64_t bytes)
{
	bool large = bytes >= 1U << 30;
	struct model_size size;

	snprintf(size.text, sizeof(size.text), "%.1f %s",
	         (double)bytes / (large ? 1U << 30 : 1U << 20), large ? "GiB" : "MiB");
	return size;
}

char *model_list_tenants(const struct model_record *record)
{
	struct buffer text = {};

	for (size_t i = 0; i < record->tenants.count; i++)
		buffer_printf(&text, "%s%s", i ? ", " : "", record->tenants.items[i]);
	if (!record->tenants.count)
		buffer_printf(&text, "every tenant");
	return buffer_take(&text);
}

json_t *model_to_json(const struct model_record *record)
{
	json_t *tenants = record->tenants.count
	                          ? json_texts(record->tenants.items, record->tenants.count)
	                          : json_null();

	return json_pack("{ss ss sI so ss}", "name", record->name.text, "digest",
	                 model_record_digest(record), "bytes",
	                 (json_int_t)model_record_bytes(record), "tenants", tenants, "added",
	                 event_time_format(record->added * NS_PER_SECOND, 1).text);
}

static int model_list(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw model list [--json]\n\n"
			 "Lists the stored models, each with the digest that a policy pins.\n",
		.options = cli_json_option,
	};
	_cleanup_model_store_ struct model_store store = MODEL_STORE_INIT;
	_cleanup_records_ struct model_records all = {};
	bool json = cli_only_json(&parser, argc, argv);
	int width = strlen("NAME"), r;
	struct error err;

	model_require_root(NULL);
	r = model_store_open(cli_state_dir(), &store, &err) ?: model_store_list(&store, &all, &err);
	for (size_t i = 0; i < all.count; i++)
		width = MAX(width, (int)strlen(all.items[i].name.text));
	if (!json)
		printf(ROW, width, "NAME", "DIGEST", "SIZE", "FOR");
	for (size_t i = 0; i < all.count; i++) {
		const struct model_record *record = &all.items[i];
		_cleanup_free_ char *tenants = model_list_tenants(record);

		if (json)
			cli_print_json(model_to_json(record));
		else
			printf(ROW, width, record->name.text, model_record_digest(record),
			       model_size_text(model_record_bytes(record)).text, tenants);
	}
	return r < 0 ? cli_fail(EXIT_CHECK_FAILED, "%s", err.message) : 0;
}

static int find(const struct model_store *store, const struct model_name *name,
                struct model_record *out, struct error *err)
{
	int r = model_store_hold(store, name, out, err);

	if (!r)
		return error_set(err, ENOENT, "there is no such model; see `corpoclaw model list`");
	if (r > 0 && *name->pin.text && strcmp(name->pin.text, model_record_digest(out)) != 0)
		return error_set(err, ESTALE, "on this host it is %s", model_record_digest(out));
	return MIN(r, 0);
}

static bool verify_one(const struct model_store *store, const struct model_name *name, bool json)
{
	_cleanup_model_ struct model_record record = MODEL_RECORD_INIT;
	struct error err;
	int r;

	status_line_begin(name->text);
	r = find(store, name, &record, &err) ?: model_check_blobs(store, &record, true, &err);
	status_line_end();
	if (json)
		cli_print_json(json_pack("{ss sb so?}", "name", name->text, "ok", !r, "error",
		                         r ? json_verbatim(err.message) : NULL));
	else if (r < 0)
		cli_fail(EXIT_CHECK_FAILED, "%s: %s", name->text, err.message);
	else
		printf("%s@%s is intact\n", name->text, model_record_digest(&record));
	return !r;
}

static int model_verify(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw model verify [NAME[@DIGEST]] [--json]\n\n"
			 "Hashes every byte of one model, or of all. One that fails starts no\n"
			 "sandbox until `model pull` or `model import` has repaired it.\n",
		.options = cli_json_option,
	};
	_cleanup_model_store_ struct model_store store = MODEL_STORE_INIT;
	_cleanup_records_ struct model_records all = {};
	bool json = cli_wants_json(&parser, argc, argv), sound = true;
	struct model_name name = {};
	struct error err;
	int r;

	if (optind < argc)
		model_take_name(argc, argv, &name);
	model_require_root(NULL);
	r = model_store_open(cli_state_dir(), &store, &err);
	if (!r && optind < argc)
		return verify_one(&store, &name, json) ? 0 : EXIT_CHECK_FAILED;
	r = r ?: model_store_list(&store, &all, &err);
	for (size_t i = 0; i < all.count; i++)
		sound &= verify_one(&store, &all.items[i].name, json);
	if (r < 0)
		return cli_fail(EXIT_CHECK_FAILED, "%s", err.message);
	return sound ? 0 : EXIT_CHECK_FAILED;
}

static int sweep(const struct model_store *store, uint64_t freed)
{
	struct error err;
	int held = model_store_sweep(store, &freed, &err);

	if (held < 0)
		return cli_fail(EXIT_CHECK_FAILED, "%s", err.message);
	printf("freed %s\n", model_size_text(freed).text);
	if (held)
		puts("Running sandboxes keep what they have. Once they have ended, `corpoclaw "
		     "model "
		     "prune` frees it.");
	return 0;
}

static int model_remove(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw model remove NAME[@DIGEST]\n\n"
			 "Deletes a model, and the blobs that no other has. Sandboxes that are\n"
			 "running keep it until they end.\n",
	};
	_cleanup_model_store_ struct model_store store = MODEL_STORE_INIT;
	_cleanup_model_ struct model_record record = MODEL_RECORD_INIT;
	struct model_name name;
	struct error err;
	int r;

	cli_next_option(&parser, argc, argv);
	model_take_name(argc, argv, &name);
	model_require_root("remove");
	r = model_store_open_locked(cli_state_dir(), &store, &err)
	            ?: find(&store, &name, &record, &err);
	if (!r || r == -EBADMSG)
		r = model_log_action("remove", name.key,
		                     r ? "damaged" : model_record_digest(&record), &err);
	r = r ?: model_store_retire(&store, &name, &err);
	if (r < 0)
		return cli_fail(EXIT_CHECK_FAILED, "%s: %s", name.text, err.message);
	closep(&record.hold);
	return sweep(&store, 0);
}

static int model_prune(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw model prune\n\n"
			 "Deletes unfinished pulls, and the blobs of removed models that no "
			 "sandbox\n"
			 "uses any more.\n",
	};
	_cleanup_model_store_ struct model_store store = MODEL_STORE_INIT;
	uint64_t freed = 0;
	struct error err;

	cli_only_json(&parser, argc, argv);
	model_require_root("prune");
	if (model_store_open_locked(cli_state_dir(), &store, &err) < 0 ||
	    model_log_action("prune", "", "", &err) < 0 ||
	    model_store_drop_partial(&store, &freed, &err) < 0)
		return cli_fail(EXIT_CHECK_FAILED, "%s", err.message);
	return sweep(&store, freed);
}

int command_model(int argc, char **argv)
{
	static const struct cli_command commands[] = {
		{ "pull", model_pull, "get a model from its registry" },
		{ "import", model_import, "copy a model from a folder of Ollama's" },
		{ "list", model_list, "list the models, with their digests" },
		{ "verify", model_verify, "hash the stored models again" },
		{ "remove", model_remove, "delete a model" },
		{ "prune", model_prune, "free the space that no model needs" },
		{},
	};

	return cli_dispatch("corpoclaw model", commands, argc, argv);
}
