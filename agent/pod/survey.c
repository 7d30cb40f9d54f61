/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What the runtime runs, against what is governed. A supervisor records a pod or a container before
 * it runs, and keeps that until it has stopped. So what runs both before and after the records are
 * read, and is in none, is not governed.
 */
#include "agent/daemon/daemon.h"
#include "agent/kube/facts.h"
#include "agent/pod/eviction.h"
#include "agent/pod/shelf.h"
#include "agent/tenant/select.h"
#include "base/alloc.h"
#include "base/clock.h"

#define POD_READY 0
#define CONTAINER_RUNNING 1
/* So that a silent API server does not cost the other findings. The next survey goes on. */
#define ASKING_NS (30 * NS_PER_SECOND)

struct listing {
	Cri__Pods *pods;
	Cri__Containers *containers;
};

struct survey {
	const struct daemon *daemon;
	struct cri cri;
	struct listing before, after;
	struct shelf records;
	struct shelf evictions;
	struct shelf described; /* the facts of each pod that the cluster was asked about */
	uint64_t asks_until;
	Corpoclaw__PodSurvey *out;
};

static void survey_free(struct survey *survey)
{
	grpc_freep((void *)&survey->before.pods);
	grpc_freep((void *)&survey->before.containers);
	grpc_freep((void *)&survey->after.pods);
	grpc_freep((void *)&survey->after.containers);
	shelf_free(&survey->records);
	shelf_free(&survey->evictions);
	shelf_free(&survey->described);
}

static int list(const struct survey *survey, struct listing *out, struct error *err)
{
	return cri_list_pods(&survey->cri, NULL, &out->pods, err)
	               ?: cri_list_containers(&survey->cri, NULL, &out->containers, err);
}

static int read_records(struct survey *survey, struct error *err)
{
	_cleanup_free_ char *path = xasprintf("%s/" SANDBOXES_FOLDER, survey->daemon->state_dir);
	_cleanup_closedir_ DIR *listing = opendir(path);
	const struct dirent *entry;

	if (!listing)
		return error_errno(err, errno, "cannot list %s", path);
	while ((entry = readdir(listing))) {
		_cleanup_close_ int dir =
			openat(dirfd(listing), entry->d_name, O_PATH | O_DIRECTORY | O_CLOEXEC);
		_cleanup_message_ Corpoclaw__SandboxRecord *record = record_read(dir);

		if (record && record->pod && record->info)
			*ARRAY_PUSH(survey->records.items, survey->records.count) =
				TAKE_PTR(record);
	}
	/* After those: an orphan's eviction is filed before its record goes. */
	shelf_read(survey->daemon->state_dir, EVICTIONS_FOLDER, &corpoclaw__eviction__descriptor,
	           &survey->evictions);
	return 0;
}

static const Corpoclaw__SandboxRecord *record_of(const struct survey *survey, const char *pod_id)
{
	for (size_t i = 0; i < survey->records.count; i++) {
		const Corpoclaw__SandboxRecord *record = survey->records.items[i];

		if (!strcmp(record->info->pod_id, pod_id))
			return record;
	}
	return NULL;
}

static bool is_being_evicted(const struct survey *survey, const char *pod_id)
{
	for (size_t i = 0; i < survey->evictions.count; i++) {
		const Corpoclaw__Eviction *eviction = survey->evictions.items[i];

		if (eviction->pod && !strcmp(eviction->pod->id, pod_id))
			return true;
	}
	return false;
}

static bool was_ready(const struct survey *survey, const char *id)
{
	for (size_t i = 0; i < survey->before.pods->n_items; i++)
		if (!strcmp(survey->before.pods->items[i]->id, id))
			return survey->before.pods->items[i]->state == POD_READY;
	return false;
}

static bool was_running(const struct survey *survey, const char *id)
{
	for (size_t i = 0; i < survey->before.containers->n_items; i++)
		if (!strcmp(survey->before.containers->items[i]->id, id))
			return survey->before.containers->items[i]->state == CONTAINER_RUNNING;
	return false;
}

static bool was_spared(const struct survey *survey, const char *id)
{
	return strings_have(&survey->daemon->patrol.spared, id);
}

static void add_finding(struct survey *survey, Corpoclaw__PodFinding finding)
{
	*ARRAY_PUSH(survey->out->findings, survey->out->n_findings) = message_copy(&finding.base);
}

/* They settle most pods, so that the cluster is asked once for each namespace. */
static void borrow_labels(const struct survey *survey, Corpoclaw__PodFacts *pod)
{
	for (size_t i = 0; i < survey->described.count; i++) {
		const Corpoclaw__PodFacts *other = survey->described.items[i];

		if (!other->namespace_known ||
		    strcmp(other->pod_namespace, pod->pod_namespace) != 0)
			continue;
		pod->namespace_known = true;
		pod->namespace_labels = other->namespace_labels;
		pod->n_namespace_labels = other->n_namespace_labels;
	}
}

static void judge_pod(struct survey *survey, const Cri__Pod *pod)
{
	const struct config *config = &survey->daemon->config;
	Corpoclaw__PodFinding finding = CORPOCLAW__POD_FINDING__INIT;
	Corpoclaw__PodFacts given = CORPOCLAW__POD_FACTS__INIT;
	Corpoclaw__PodFacts *facts = NULL;
	struct selection selection = { .outcome = SELECTION_NOT_GOVERNED };
	struct error err;

	given.id = pod->id;
	given.name = pod->metadata->name;
	given.pod_namespace = pod->metadata->pod_namespace;
	given.uid = pod->metadata->uid;
	given.runtime_class = pod->handler;
	borrow_labels(survey, &given);
	if (!was_spared(survey, pod->id) &&
	    tenant_select(config, &given, &selection) != SELECTION_NOT_GOVERNED) {
		if (clock_ns(CLOCK_MONOTONIC) > survey->asks_until)
			return;
		pod_facts_complete(&config->pods.kubernetes, survey->daemon->state_dir, &given,
		                   &facts, &err);
		*ARRAY_PUSH(survey->described.items, survey->described.count) = facts;
		tenant_select(config, facts, &selection);
	}
	if (selection.outcome == SELECTION_NOT_GOVERNED)
		*ARRAY_PUSH(survey->out->spared, survey->out->n_spared) = xstrdup(pod->id);
	/* No pod is stopped on a guess. It is judged again the next time. */
	if (selection.outcome == SELECTION_NOT_GOVERNED || selection.needs_cluster)
		return;
	finding.pod = facts;
	finding.tenant = (char *)(selection.tenant ?: "");
	finding.problem =
		selection.outcome == SELECTION_REFUSED
			? selection.reason.message
			: "it started without CorpoClaw's CNI plugin, or has outlived its sandbox";
	add_finding(survey, finding);
}

static void judge_container(struct survey *survey, const Cri__Container *container)
{
	const Corpoclaw__SandboxRecord *record = record_of(survey, container->pod_id);
	Corpoclaw__PodFinding finding = CORPOCLAW__POD_FINDING__INIT;
	_cleanup_free_ char *problem = NULL;

	if (!record || !record->pod->shares_kernel)
		return;
	for (size_t i = 0; i < record->pod->n_containers; i++)
		if (!strcmp(record->pod->containers[i]->id, container->id))
			return;
	finding.sandbox = record->info->sandbox;
	finding.problem = problem =
		xasprintf("container %s runs, and no hook announced it; see `corpoclaw cni check`",
	                  container->id);
	add_finding(survey, finding);
}

static int compare(struct survey *survey, struct error *err)
{
	int r = list(survey, &survey->before, err) ?: read_records(survey, err) ?: list(survey, &survey->after, err);

	survey->asks_until = clock_ns(CLOCK_MONOTONIC) + ASKING_NS;
	for (size_t i = 0; !r && i < survey->after.pods->n_items; i++) {
		const Cri__Pod *pod = survey->after.pods->items[i];

		if (pod->metadata && pod->state == POD_READY && was_ready(survey, pod->id) &&
		    !record_of(survey, pod->id) && !is_being_evicted(survey, pod->id))
			judge_pod(survey, pod);
	}
	for (size_t i = 0; !r && i < survey->after.containers->n_items; i++) {
		const Cri__Container *container = survey->after.containers->items[i];

		if (container->state == CONTAINER_RUNNING && was_running(survey, container->id))
			judge_container(survey, container);
	}
	return r;
}

/* But for those that a supervisor is still at. */
static int evict(const struct survey *survey, struct error *err)
{
	const struct daemon *daemon = survey->daemon;
	_cleanup_(shelf_free) struct shelf evictions = {};
	int r = 0;

	shelf_read(daemon->state_dir, EVICTIONS_FOLDER, &corpoclaw__eviction__descriptor,
	           &evictions);
	for (size_t i = 0; i < evictions.count; i++) {
		const Corpoclaw__Eviction *eviction = evictions.items[i];
		_cleanup_free_ char *folder = xasprintf("%s/" SANDBOXES_FOLDER "/%s",
		                                        daemon->state_dir, eviction->sandbox);

		if (eviction->pod && access(folder, F_OK) < 0)
			r = eviction_carry_out(daemon->state_dir, &survey->cri,
			                       &daemon->config.pods.kubernetes, eviction, err)
			            ?: r;
	}
	return r;
}

void pods_survey(const struct daemon *daemon, Corpoclaw__PodSurvey *out)
{
	const struct pods_config *config = &daemon->config.pods;
	_cleanup_(survey_free) struct survey survey = { .daemon = daemon,
		                                        .cri.socket = config->cri,
		                                        .out = out };
	struct error err;
	int r = evict(&survey, &err);

	if (config->rules.count)
		r = compare(&survey, &err) ?: r;
	if (r < 0)
		out->runtime_problem = xstrdup(err.message);
}
