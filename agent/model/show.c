/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/model/show.h"

#include "agent/model/blob.h"
#include "agent/model/source.h"
#include "agent/sandbox/supervisor.h"
#include "agent/workspace/collections.h"
#include "base/alloc.h"
#include "policy-compiler/models.h"

#define FOLDER "models"

struct showing {
	struct supervisor *supervisor;
	struct model_store store;
	struct string_map shown;
	size_t file_count;
};

static void showing_free(struct showing *showing)
{
	model_store_close(&showing->store);
	string_map_free(&showing->shown);
}

static void add_file(struct showing *showing, const char *path, const struct model_blob *blob)
{
	_cleanup_free_ char *name = xasprintf(FOLDER "/%s", path);

	if (string_map_get(&showing->shown, path, strlen(path)))
		return;
	string_map_set(&showing->shown, path, 1);
	showing->file_count++;
	supervisor_add_host_file(showing->supervisor, name,
	                         model_blob_path(&showing->store, blob->digest.text));
}

/* Another tenant's model reads as a missing one, so that its name and digest stay its own. */
static int hold(const struct showing *showing, const struct policy_model *model,
                struct model_record *record, struct error *err)
{
	const char *tenant = showing->supervisor->info.tenant, *pin = model->digest.text;
	struct model_name name;
	int r = model_parse_name(model->name, &name, err)
	                ?: model_store_hold(&showing->store, &name, record, err);

	if (r < 0)
		return r;
	if (!r || !model_record_admits(record, tenant))
		return error_set(
			err, ENOENT,
			"this host has no such model for the tenant '%s'; get it with `sudo "
			"corpoclaw model pull %s@%s`, or `model import`, and see their --tenant",
			tenant, model->spelling, pin);
	if (strcmp(model_record_digest(record), pin) != 0)
		return error_set(err, ESTALE,
		                 "on this host the tag has moved to %s; pin that, or go back with "
		                 "`sudo corpoclaw model pull --replace %s@%s`",
		                 model_record_digest(record), record->name.text, pin);
	r = model_check_blobs(&showing->store, record, false, err);
	if (r < 0) {
		_cleanup_free_ char *fault = xstrdup(err->message);

		return error_set(
			err, r,
			"%s; repair it with `sudo corpoclaw model pull %s@%s`, or import it "
			"again",
			fault, record->name.text, pin);
	}
	return 0;
}

static int show_one(struct showing *showing, const struct policy_model *model, struct error *err)
{
	_cleanup_model_ struct model_record record = MODEL_RECORD_INIT;
	struct shown_models *shown = &showing->supervisor->extras.models;
	int r = hold(showing, model, &record, err);

	if (r < 0)
		return error_wrap(err, r, "%s:%u:%u: model %s", model->place.file,
		                  model->place.line, model->place.column, model->name);
	for (size_t i = 0; i < record.blob_count; i++) {
		_cleanup_free_ char *path = i ? model_layout_blob(&record.blobs[i].digest)
		                              : model_layout_manifest(&record.name);

		add_file(showing, path, &record.blobs[i]);
	}
	if (showing->file_count > ROOTFS_PATHS_MAX)
		return error_set(err, E2BIG, "a sandbox's models can have %d files at most",
		                 ROOTFS_PATHS_MAX);
	strings_add(&shown->pins, xasprintf("%s@%s", model->name, model->digest.text));
	*ARRAY_PUSH(shown->holds, shown->hold_count) = TAKE_FD(record.hold);
	return 0;
}

int models_show(struct supervisor *supervisor, struct error *err)
{
	_cleanup_(showing_free) struct showing showing = { .supervisor = supervisor,
		                                           .store = MODEL_STORE_INIT };
	const struct policy_models *models = &supervisor->policy->models;
	int r;

	if (!models->count)
		return 0;
	if (supervisor->machine.description.save_to)
		return error_set(
			err, ENOTSUP,
			"a template's warm-up cannot have `models`, since every tenant's "
			"clones would get what it has read; name them in the runs' policy");
	r = model_store_open(supervisor->slot.plan->state_dir, &showing.store, err);
	for (size_t i = 0; !r && i < models->count; i++)
		r = show_one(&showing, &models->items[i], err);
	if (r < 0)
		return r;
	supervisor_add_variable(supervisor, "OLLAMA_MODELS", ROOTFS_OWN_FOLDER "/" FOLDER);
	/* Or else Ollama tidies the folder when it starts. */
	supervisor_add_variable(supervisor, "OLLAMA_NOPRUNE", "1");
	supervisor_add_mechanism(supervisor, "models", "read-only-mount", NULL);
	return 0;
}

void models_release(struct shown_models *models)
{
	for (size_t i = 0; i < models->hold_count; i++)
		closep(&models->holds[i]);
}
