/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/node/round.h"

#include "agent/api/client.h"
#include "agent/kube/facts.h"
#include "agent/kube/objects.h"
#include "agent/node/copies.h"
#include "agent/node/host.h"
#include "agent/node/release.h"
#include "agent/paths/paths.h"
#include "agent/pod/eviction.h"
#include "agent/tenant/select.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

#define BUNDLE_ANNOTATION "corpoclaw.io/bundle"
#define AGENT_PATIENCE_MS 20000
#define RESTART_PAUSE_NS (300 * NS_PER_SECOND) /* one that does not help must not become a loop */

/* Notes a failure as a problem. Returns whether all went well. */
static bool went_well(struct keeper *keeper, int r, const struct error *err)
{
	_cleanup_buffer_ struct buffer text = {};

	if (r >= 0)
		return true;
	text_escape_message(&text, err->message);
	json_array_append_new(keeper->problems, json_string(text.data ?: "an unknown failure"));
	return false;
}

static int corpoclaw(const struct keeper *keeper, const char *command, const char *verb,
                     const struct strings *options, json_t **json, struct error *err)
{
	const char *words[] = { paths_program(), command,       verb,
		                "--json",        "--state-dir", keeper->options->state_dir };
	_cleanup_(strings_free) struct strings argv = {};
	int r;

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		strings_add(&argv, xstrdup(words[i]));
	for (size_t i = 0; options && i < options->count; i++)
		strings_add(&argv, xstrdup(options->items[i]));
	r = host_command(strings_list(&argv), json, err);
	return r < 0 ? error_wrap(err, r, "`corpoclaw %s %s`", command, verb) : 0;
}

static int refresh_settings(struct keeper *keeper, struct error *err)
{
	bool changed;
	int r = copies_refresh(keeper->source, &changed, err);

	keeper->must_reload |= changed && keeper->tenure.agent;
	if (changed || !keeper->config.pods.kubernetes.server) {
		config_free(&keeper->config);
		keeper->config = (struct config){};
		if (config_load(CONFIG_DEFAULT_PATH, &keeper->config, r ? NULL : err) < 0) {
			kube_config_free(&keeper->config.pods.kubernetes);
			return r ?: -EINVAL;
		}
	}
	if (!r && !keeper->config.pods.kubernetes.server)
		return error_set(err, EINVAL, "the configuration has no 'pods.kubernetes'");
	return r;
}

static int refresh_labels(const struct keeper *keeper, bool *is_ready, struct error *err)
{
	_cleanup_message_ Corpoclaw__KubeNode *node = NULL;
	_cleanup_buffer_ struct buffer text = {};
	int r = kube_node_read(&keeper->config.pods.kubernetes, &node, err);

	if (r < 0)
		return error_wrap(err, r, "cannot read the node's labels");
	*is_ready = labels_find(node->labels, node->n_labels, KUBE_READY_LABEL);
	for (size_t i = 0; i < node->n_labels; i++)
		buffer_printf(&text, "%s=%s\n", node->labels[i]->key, node->labels[i]->value);
	r = copies_put(COPIES_LABELS, text.data, text.size);
	return r < 0 ? error_errno(err, r, "cannot write " COPIES "/" COPIES_LABELS) : 0;
}

/* -ETIMEDOUT if the agent is there and stuck. */
static int count_sandboxes(const struct keeper *keeper, struct error *err)
{
	_cleanup_(channel_close) struct channel channel = CHANNEL_INIT;
	_cleanup_message_ Corpoclaw__Reply *reply = NULL;
	Corpoclaw__ListRequest list = CORPOCLAW__LIST_REQUEST__INIT;
	Corpoclaw__Request request = CORPOCLAW__REQUEST__INIT;
	int r = client_connect(keeper->options->state_dir, &channel, err);

	if (r < 0)
		return r;
	request.version = API_VERSION;
	request.type_case = CORPOCLAW__REQUEST__TYPE_LIST;
	request.list = &list;
	channel_send(&channel, &request.base);
	r = channel_receive(&channel, &corpoclaw__reply__descriptor, AGENT_PATIENCE_MS,
	                    (void *)&reply);
	if (r < 0 || reply->type_case != CORPOCLAW__REPLY__TYPE_SANDBOXES)
		return error_set(err, r == -EAGAIN ? ETIMEDOUT : EIO, "the agent does not answer");
	return (int)reply->sandboxes->n_sandboxes;
}

static int restart_containerd(struct keeper *keeper, struct error *err)
{
	const struct strings *command = &keeper->options->restart_command;
	uint64_t now = clock_ns(CLOCK_BOOTTIME);
	int r;

	if (!command->count || now < keeper->next_restart_ns)
		return 0;
	keeper->next_restart_ns = now + RESTART_PAUSE_NS;
	r = host_command(strings_list(command), NULL, err);
	return r < 0 ? error_wrap(err, r, "cannot restart containerd") : 0;
}

/* Returns 1 if containerd has yet to read its new settings. */
static int edit_chain(const struct keeper *keeper, const char *verb, struct error *err)
{
	json_auto_t *outcome = NULL;
	int r = corpoclaw(keeper, "cni", verb, &keeper->options->cni_options, &outcome, err);
	const char *problem =
		json_string_value(json_array_get(json_object_get(outcome, "problems"), 0));

	if (r < 0 && problem)
		return error_set(err, r, "`corpoclaw cni %s`: %s", verb, problem);
	return r ?: json_is_true(json_object_get(outcome, "restart_containerd"));
}

static int join_chain(struct keeper *keeper, struct error *err)
{
	int r = edit_chain(keeper, "install", err);

	if (r > 0)
		r = restart_containerd(keeper, err) ?: edit_chain(keeper, "install", err);
	return r > 0 ? error_set(err, EAGAIN, "containerd needs a restart, to load the hook") : r;
}

static int annotate(struct keeper *keeper, const char *value, struct error *err)
{
	int r;

	if (keeper->reported && !strcmp(keeper->reported, value))
		return 0;
	r = kube_node_annotate(&keeper->config.pods.kubernetes, BUNDLE_ANNOTATION, value, err);
	if (r < 0)
		return error_wrap(err, r, "cannot annotate the node");
	free(keeper->reported);
	keeper->reported = xstrdup(value);
	return 0;
}

static int report_bundle(struct keeper *keeper, struct error *err)
{
	_cleanup_free_ char *text = NULL;
	json_auto_t *status = NULL;
	json_t *state;

	if (!keeper->config.fleet.bundle)
		return annotate(keeper, "", err);
	/* After a refusal it fails, and still prints. */
	if (corpoclaw(keeper, "bundle", "status", NULL, &status, err) < 0 && !status)
		return -EIO;
	state = json_object_get(status, "state");
	if (json_string_length(json_object_get(status, "refusal")))
		json_object_set(state, "refusal", json_object_get(status, "refusal"));
	text = json_dumps(state, JSON_COMPACT);
	return annotate(keeper, text ?: "", err);
}

/* The log and its key stay, in the state directory. */
static int leave_node(struct keeper *keeper, int sandboxes, struct error *err)
{
	int r;

	if (sandboxes)
		return error_set(err, EBUSY,
		                 "%d governed pod(s) still run here; delete them, and CorpoClaw "
		                 "will go",
		                 sandboxes);
	if (evictions_are_filed(keeper->options->state_dir))
		return error_set(err, EBUSY, "a killed pod has yet to be deleted");
	r = annotate(keeper, "", err) ?: edit_chain(keeper, "uninstall", err);
	if (r > 0)
		r = restart_containerd(keeper, err);
	if (r < 0)
		return r;
	tenure_end(&keeper->tenure);
	r = copies_remove(err) ?: release_remove_all(err);
	host_remove_cgroups();
	keeper->removed = !r;
	return r;
}

static int see_to_agent(struct keeper *keeper, struct error *err)
{
	int r = tenure_begin(&keeper->tenure, keeper->options->state_dir, err)
	                ?: count_sandboxes(keeper, err);

	if (r >= 0 && keeper->must_reload) {
		struct error cause;

		keeper->must_reload = !went_well(
			keeper, corpoclaw(keeper, "agent", "reload", NULL, NULL, &cause), &cause);
	}
	return r;
}

void round_run(struct keeper *keeper)
{
	const struct kube_config *cluster = &keeper->config.pods.kubernetes;
	bool uninstall = keeper->options->uninstall, is_ready = false, chained = false, reached;
	uint64_t was_alive_ns = keeper->alive_ns;
	struct error err;
	int sandboxes;

	keeper->alive_ns = clock_ns(CLOCK_BOOTTIME);
	if (keeper->removed)
		return;
	went_well(keeper, refresh_settings(keeper, &err), &err);
	if (!cluster->server)
		return;
	if (!uninstall)
		chained = went_well(keeper, join_chain(keeper, &err), &err);
	reached = went_well(keeper, refresh_labels(keeper, &is_ready, &err), &err);
	sandboxes = see_to_agent(keeper, &err);
	if (!went_well(keeper, sandboxes, &err) && sandboxes == -ETIMEDOUT)
		keeper->alive_ns = was_alive_ns;

	/* The label says that no pod starts here unasked. That holds without the agent too. */
	if (reached && (chained ? sandboxes >= 0 && !(is_ready && keeper->reported) : is_ready))
		reached = went_well(keeper, kube_node_set_ready(cluster, chained, &err), &err);
	if (reached && sandboxes >= 0)
		went_well(keeper,
		          uninstall ? leave_node(keeper, sandboxes, &err)
		                    : report_bundle(keeper, &err),
		          &err);
	if (chained) /* only now has the CNI's copy of the plugin no need of an older loader */
		release_prune();
}

void keeper_free(struct keeper *keeper)
{
	config_free(&keeper->config);
	json_decref(keeper->problems);
	free(keeper->reported);
}
