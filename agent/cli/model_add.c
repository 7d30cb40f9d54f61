/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw model pull` and `model import`, which differ in where the bytes come from. */
#include <time.h>

#include "agent/cli/cli.h"
#include "agent/cli/model.h"
#include "agent/daemon/daemon.h"
#include "agent/model/blob.h"
#include "agent/model/intake.h"
#include "agent/workspace/collections.h"
#include "base/alloc.h"
#include "base/file.h"

#define TENANTS_MAX 256
#define COMMON_OPTIONS                                                                         \
	{ "tenant", required_argument, NULL, 't' }, { "all-tenants", no_argument, NULL, 'a' }, \
		{ "replace", no_argument, NULL, 'r' }, { "json", no_argument, NULL, 'j' }
#define COMMON_USAGE                                                                   \
	"  --tenant T      only this tenant's sandboxes may use it; may be repeated\n" \
	"  --all-tenants   every sandbox may use it\n"                                 \
	"  --replace       lets the name move to another digest\n"                     \
	"  --json          prints the model as `model list --json` does\n"

struct addition {
	const char *action;
	struct model_source source;
	bool all_tenants, replace, json;
	struct model_store store;
	struct model_record old; /* without blobs if there is none */
	struct model_record new;
	struct buffer manifest;
	uint64_t received;
};

static void addition_free(struct addition *addition)
{
	model_record_free(&addition->old);
	model_record_free(&addition->new);
	model_store_close(&addition->store);
	buffer_free(&addition->manifest);
}

static int parse(const struct cli_parser *parser, int argc, char **argv, struct addition *addition,
                 struct error *err)
{
	struct strings *tenants = &addition->new.tenants;

	for (int option; (option = cli_next_option(parser, argc, argv)) >= 0;) {
		addition->all_tenants |= option == 'a';
		addition->replace |= option == 'r';
		addition->json |= option == 'j';
		if (option == 'f' || option == 'c')
			*(option == 'f' ? &addition->source.folder : &addition->source.ca_file) =
				optarg;
		if (option == 't')
			strings_add(tenants, xstrdup(optarg));
	}
	model_take_name(argc, argv, &addition->new.name);
	addition->source.name = &addition->new.name;
	strings_sort_unique(tenants);
	if (tenants->count > (addition->all_tenants ? 0 : TENANTS_MAX))
		return error_set(err, EINVAL, "give --all-tenants, or --tenant up to %d times",
		                 TENANTS_MAX);
	for (size_t i = 0; i < tenants->count; i++) {
		if (!*tenants->items[i])
			return error_set(err, EINVAL, "--tenant needs a name");
		if (admission_check_label("tenant", tenants->items[i], LABEL_MAX, err) < 0)
			return -EINVAL;
	}
	if (!strcmp(addition->action, "import") && !addition->source.folder)
		return error_set(err, EINVAL, "give --from, as in --from ~/.ollama/models");
	return 0;
}

static int settle_tenants(struct addition *addition, struct error *err)
{
	if (addition->all_tenants || addition->new.tenants.count)
		return 0;
	if (!addition->old.blob_count && addition->source.folder)
		return error_set(err, EINVAL, "say who may use it, with --tenant or --all-tenants");
	strings_extend(&addition->new.tenants, strings_list(&addition->old.tenants));
	return 0;
}

/* A pin that is stored needs no source. */
static int get_manifest(struct addition *addition, struct error *err)
{
	const struct model_record *old = &addition->old;

	if (old->blob_count && !strcmp(addition->new.name.pin.text, model_record_digest(old)) &&
	    model_blob_check(&addition->store, old->blobs, true, NULL) == 0) {
		_cleanup_free_ char *path =
			model_blob_path(&addition->store, model_record_digest(old));
		int r = file_read(AT_FDCWD, path, MODEL_MANIFEST_MAX, &addition->manifest);

		return r < 0 ? error_errno(err, r, "cannot read %s", path) : 0;
	}
	return model_source_read_manifest(&addition->source, &addition->manifest, err);
}

static int settle_digest(struct addition *addition, struct error *err)
{
	const struct model_record *old = &addition->old;
	struct model_record *new = &addition->new;
	bool same = old->blob_count && !strcmp(model_record_digest(old), model_record_digest(new));

	new->added = same ? old->added : (uint64_t)time(NULL);
	if (same || !old->blob_count || addition->replace)
		return 0;
	return error_set(err, EEXIST,
	                 "it is stored as %s, and would move to %s; --replace allows that, and "
	                 "policies with the old digest then start no more",
	                 model_record_digest(old), model_record_digest(new));
}

/* The log has it before any sandbox can. */
static int publish(struct addition *addition, struct error *err)
{
	const struct model_record *new = &addition->new, *old = &addition->old;
	_cleanup_free_ char *tenants = model_list_tenants(new);
	_cleanup_buffer_ struct buffer detail = {};

	buffer_printf(&detail, "%s", model_record_digest(new));
	if (old->blob_count && strcmp(model_record_digest(old), model_record_digest(new)) != 0)
		buffer_printf(&detail, " in place of %s", model_record_digest(old));
	buffer_printf(&detail, ", for %s", tenants);
	return model_log_action(addition->action, new->name.key, detail.data, err)
	               ?: model_store_publish(&addition->store, new, err);
}

static int add(struct addition *addition, struct error *err)
{
	struct model_store *store = &addition->store;
	struct model_record *new = &addition->new;
	int r = model_store_open_locked(cli_state_dir(), store, err);

	if (r < 0 || (r = model_store_hold(store, &new->name, &addition->old, err)) < 0)
		return r;
	closep(&addition->old.hold);
	if ((r = settle_tenants(addition, err)) || (r = get_manifest(addition, err)) ||
	    (r = model_intake_plan(&addition->manifest, new, err)) ||
	    (r = settle_digest(addition, err)) ||
	    (r = model_intake_run(store, &addition->source, &addition->manifest, new,
	                          &addition->received, err)))
		return r;
	return publish(addition, err);
}

static void print_result(const struct addition *addition)
{
	const struct model_record *record = &addition->new;
	_cleanup_free_ char *tenants = model_list_tenants(record);

	if (addition->json) {
		json_t *json = model_to_json(record);

		json_object_set_new(json, "received", json_integer((json_int_t)addition->received));
		return cli_print_json(json);
	}
	printf("# %s, of which %s came now; for %s\nmodels:\n  - name: \"%s\"\n    digest: %s\n",
	       model_size_text(model_record_bytes(record)).text,
	       model_size_text(addition->received).text, tenants, record->name.text,
	       model_record_digest(record));
}

static int run(const char *action, const struct cli_parser *parser, int argc, char **argv)
{
	_cleanup_(addition_free) struct addition addition = { .action = action,
		                                              .store = MODEL_STORE_INIT,
		                                              .old = MODEL_RECORD_INIT,
		                                              .new = MODEL_RECORD_INIT };
	uint64_t freed = 0;
	struct error err;

	if (parse(parser, argc, argv, &addition, &err) < 0)
		return cli_fail(EXIT_BAD_INPUT, "%s", err.message);
	model_require_root(action);
	if (add(&addition, &err) < 0)
		return cli_fail(EXIT_CHECK_FAILED, "%s: %s", addition.new.name.text, err.message);
	if (model_store_sweep(&addition.store, &freed, &err) < 0)
		cli_fail(0, "%s", err.message);
	print_result(&addition);
	return 0;
}

int model_pull(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw model pull NAME[@DIGEST] [OPTION]...\n\n"
			 "Gets a model from its registry, checks it, and prints its lines for a "
			 "policy.\n"
			 "It fetches only what is missing or damaged. A new model is for every "
			 "tenant\n"
			 "unless --tenant is given, and a stored one keeps its "
			 "tenants.\n\n" COMMON_USAGE "  --ca-file FILE  who signs the registry, in "
			 "place of the system's roots\n",
		.options = (const struct option[]){ COMMON_OPTIONS,
		                                    { "ca-file", required_argument, NULL, 'c' },
		                                    {} },
	};

	return run("pull", &parser, argc, argv);
}

int model_import(int argc, char **argv)
{
	const struct cli_parser parser = {
		.usage = "Usage: corpoclaw model import NAME[@DIGEST] --from DIR [OPTION]...\n\n"
			 "Copies a model from a folder of Ollama's, checks it, and prints its "
			 "lines for a\n"
			 "policy. A new model needs --tenant or --all-tenants. For a GGUF file or "
			 "a\n"
			 "Hugging Face folder, run `ollama create` first.\n\n"
			 "  --from DIR      the folder that has blobs/ and "
			 "manifests/\n" COMMON_USAGE,
		.options = (const struct option[]){ COMMON_OPTIONS,
		                                    { "from", required_argument, NULL, 'f' },
		                                    {} },
	};

	return run("import", &parser, argc, argv);
}
