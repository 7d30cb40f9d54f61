/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/pod/eviction.h"

#include "agent/kube/facts.h"
#include "agent/pod/shelf.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/message.h"

#define VERSION 1
#define FIRST_PAUSE_MS 100
#define LAST_PAUSE_MS 3200

Corpoclaw__Eviction *eviction_new(const char *sandbox, const Corpoclaw__PodFacts *pod,
                                  enum eviction_cause cause, const char *message)
{
	static const char *const reasons[] = {
		[EVICTION_VIOLATION] = "PolicyViolation",
		[EVICTION_OPERATOR] = "KilledByOperator",
		[EVICTION_TIME] = "TimeLimit",
		[EVICTION_FAULT] = "NotGoverned",
	};
	Corpoclaw__Eviction eviction = CORPOCLAW__EVICTION__INIT;
	Corpoclaw__PodFacts names = CORPOCLAW__POD_FACTS__INIT;

	names.id = pod->id;
	names.pod_namespace = pod->pod_namespace;
	names.name = pod->name;
	names.uid = pod->uid;
	eviction.version = VERSION;
	eviction.sandbox = (char *)sandbox;
	eviction.pod = &names;
	eviction.reason = (char *)reasons[cause];
	eviction.message = (char *)message;
	eviction.delete_pod = cause != EVICTION_FAULT;
	return message_copy(&eviction.base);
}

int eviction_file(const char *state_dir, const Corpoclaw__Eviction *eviction)
{
	return shelf_put(state_dir, EVICTIONS_FOLDER, eviction->sandbox, &eviction->base);
}

bool eviction_is_filed(const char *state_dir, const char *sandbox)
{
	_cleanup_free_ char *path = xasprintf("%s/" EVICTIONS_FOLDER "/%s", state_dir, sandbox);

	return access(path, F_OK) == 0;
}

bool evictions_are_filed(const char *state_dir)
{
	_cleanup_(shelf_free) struct shelf all = {};

	shelf_read(state_dir, EVICTIONS_FOLDER, &corpoclaw__eviction__descriptor, &all);
	return all.count;
}

/* containerd fails a stop that meets a shim which is just leaving, as it does after our kill. */
static int remove_pod(const struct cri *cri, const char *id, struct error *err)
{
	for (unsigned int pause_ms = FIRST_PAUSE_MS;; pause_ms *= 2) {
		int r = cri_stop_pod(cri, id, err) ?: cri_remove_pod(cri, id, err);

		if (!r || r == -ECONNREFUSED || r == -ETIMEDOUT || pause_ms > LAST_PAUSE_MS)
			return r;
		usleep(pause_ms * 1000);
	}
}

int eviction_carry_out(const char *state_dir, const struct cri *cri, const struct kube_config *kube,
                       const Corpoclaw__Eviction *eviction, struct error *err)
{
	int r = remove_pod(cri, eviction->pod->id, err);
	Corpoclaw__Eviction rest = *eviction;

	/* A warning alone is not worth a second try. */
	if (kube->server && !eviction->cluster_knows) {
		int told = kube_pod_report(kube, eviction->pod, eviction->reason, eviction->message,
		                           eviction->delete_pod, r < 0 ? NULL : err);

		if (told < 0 && eviction->delete_pod)
			return r ?: told;
		rest.cluster_knows = true;
		if (r < 0)
			eviction_file(state_dir, &rest);
	}
	if (!r)
		shelf_remove(state_dir, EVICTIONS_FOLDER, eviction->sandbox);
	return r;
}
