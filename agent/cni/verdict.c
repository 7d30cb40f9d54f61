/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/cni/verdict.h"

#include <string.h>

#include "agent/cni/state.h"
#include "agent/kube/facts.h"
#include "agent/tenant/select.h"
#include "base/cleanup.h"
#include "base/message.h"

/* With no configuration at all, a node can still start what is needed to mend it. */
#define SYSTEM_NAMESPACE "kube-system"

enum cni_code verdict_find(const struct cni_settings *settings, const Corpoclaw__PodFacts *pod,
                           Corpoclaw__PodFacts **governed, struct error *err)
{
	_cleanup_message_ Corpoclaw__PodFacts *facts = NULL;
	_cleanup_(config_free) struct config config = {};
	const struct kube_config *cluster = &config.pods.kubernetes;
	struct selection selection;
	int r;

	*governed = NULL;
	if (!*pod->pod_namespace)
		return CNI_FINE;
	if (cni_config_load(settings->config, settings->state_dir, &config, err) < 0) {
		error_prepend(err, "no good configuration says whether it is governed");
		return strcmp(pod->pod_namespace, SYSTEM_NAMESPACE) ? CNI_BAD_CONFIGURATION
		                                                    : CNI_FINE;
	}
	/* What its namespace's name settles does not wait for the API server. */
	if (kube_namespace_is_exempt(cluster, pod->pod_namespace) ||
	    tenant_select(&config, pod, &selection) == SELECTION_NOT_GOVERNED)
		return CNI_FINE;
	r = pod_facts_complete(cluster, settings->state_dir, pod, &facts, err);
	if (tenant_select(&config, facts, &selection) == SELECTION_NOT_GOVERNED)
		return CNI_FINE;
	if (r < 0)
		return CNI_TRY_LATER;
	/* One that the rules refuse goes to the agent too, which refuses it and logs that. */
	*governed = TAKE_PTR(facts);
	return CNI_FINE;
}
