/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The first rule that holds where the pod is settles whether it is governed, and its tenant. What
 * the pod says of itself then picks among that tenant's rules there; if it fits none, it is
 * refused.
 */
#include "agent/tenant/select.h"

#include "agent/daemon/daemon.h"
#include "agent/tenant/vcluster.h"

enum fit {
	FIT_NO,
	FIT_YES,
	FIT_FAILED, /* the selection has the reason */
};

struct search {
	const Corpoclaw__PodFacts *pod;
	struct selection *selection;
	const struct pod_rule *hosting; /* a rule whose vCluster lives in the pod's namespace */
};

const char *labels_find(Corpoclaw__Label *const *labels, size_t count, const char *key)
{
	for (size_t i = 0; i < count; i++)
		if (!strcmp(labels[i]->key, key))
			return labels[i]->value;
	return NULL;
}

static bool labels_match(const struct label_match *match, Corpoclaw__Label *const *labels,
                         size_t count)
{
	for (size_t i = 0; i < match->keys.count; i++) {
		const char *value = labels_find(labels, count, match->keys.items[i]);

		if (!value || strcmp(value, match->values.items[i]) != 0)
			return false;
	}
	return true;
}

/* An empty list sets no condition. */
static bool admits(const struct strings *list, const char *text)
{
	return !list->count || strings_have(list, text);
}

static enum fit want_cluster(struct search *search, const struct pod_rule *rule)
{
	search->selection->needs_cluster = true;
	error_format(&search->selection->reason, 0,
	             "the rule at %s needs labels, and the API server has not given them",
	             rule->place);
	return FIT_FAILED;
}

static enum fit fit_vcluster(struct search *search, const struct pod_rule *rule)
{
	struct selection *selection = search->selection;
	struct virtual_pod inner = {};
	enum vcluster_origin origin = vcluster_identify(rule->vcluster, search->pod, &inner);

	search->hosting = search->hosting ?: rule;
	if (origin == VCLUSTER_DOUBTFUL) {
		error_format(&selection->reason, 0,
		             "its name, labels and annotations are not what vCluster '%s' gives a "
		             "pod (%s)",
		             rule->vcluster, rule->place);
		return FIT_FAILED;
	}
	if (origin == VCLUSTER_OUTSIDE)
		return FIT_NO;
	selection->virtual_namespace = inner.namespace;
	selection->virtual_name = inner.name;
	return rule->virtual_namespace && strcmp(rule->virtual_namespace, inner.namespace) != 0
	               ? FIT_NO
	               : FIT_YES;
}

static const char *tenant_of(const struct pod_rule *rule, const Corpoclaw__PodFacts *pod)
{
	return rule->tenant_label ? labels_find(pod->namespace_labels, pod->n_namespace_labels,
	                                        rule->tenant_label)
	                          : rule->tenant;
}

static enum fit fit_place(struct search *search, const struct pod_rule *rule)
{
	const Corpoclaw__PodFacts *pod = search->pod;

	if (!admits(&rule->namespaces, pod->pod_namespace) ||
	    (rule->vcluster && strcmp(rule->host_namespace, pod->pod_namespace) != 0))
		return FIT_NO;
	/* The exemption of a virtual cluster's control plane is none of its pods'. */
	if (!rule->governed && !rule->vcluster && search->selection->virtual_name)
		return FIT_NO;
	if (!pod->from_cluster &&
	    (rule->vcluster ||
	     (!pod->namespace_known && (rule->namespace_labels.keys.count || rule->tenant_label))))
		return want_cluster(search, rule);
	if (!labels_match(&rule->namespace_labels, pod->namespace_labels,
	                  pod->n_namespace_labels) ||
	    (rule->tenant_label && !tenant_of(rule, pod)))
		return FIT_NO;
	return rule->vcluster ? fit_vcluster(search, rule) : FIT_YES;
}

static const char *class_of(const Corpoclaw__PodFacts *pod)
{
	return *pod->runtime_class ? pod->runtime_class : DEFAULT_RUNTIME_CLASS;
}

static enum fit fit_pod(struct search *search, const struct pod_rule *rule)
{
	const Corpoclaw__PodFacts *pod = search->pod;

	if (!admits(&rule->runtime_classes, class_of(pod)))
		return FIT_NO;
	if (rule->pod_labels.keys.count && !pod->from_cluster)
		return want_cluster(search, rule);
	return labels_match(&rule->pod_labels, pod->labels, pod->n_labels) ? FIT_YES : FIT_NO;
}

static enum selection_outcome govern(const struct config *config, const struct pod_rule *rule,
                                     struct selection *out)
{
	const struct tenant *tenant = tenancy_find(&config->tenancy, out->tenant);

	out->rule = rule;
	out->rule_policy = rule->policy;
	out->tenant_policy = tenant ? tenant->policy : NULL;
	if (!*out->tenant)
		error_format(&out->reason, 0, "its namespace's label %s is empty; name a tenant",
		             rule->tenant_label);
	else if (!out->rule_policy && !out->tenant_policy)
		error_format(
			&out->reason, 0,
			"its namespace is labelled for tenant '%.128s', which has no policy; add "
			"it to 'tenants', or give the rule at %s a 'policy'",
			out->tenant, rule->place);
	else if (admission_check_label("tenant", out->tenant, TENANT_NAME_MAX, &out->reason) == 0)
		return SELECTION_GOVERNED;
	return SELECTION_REFUSED;
}

static enum selection_outcome without_rule(const struct search *search, struct selection *out)
{
	if (out->rule)
		error_format(&out->reason, 0,
		             "no rule of tenant '%.128s' takes a pod with its labels and runtime "
		             "class '%.80s'; the first is at %s",
		             out->tenant, class_of(search->pod), out->rule->place);
	else if (search->hosting)
		error_format(&out->reason, 0,
		             "its namespace hosts vCluster '%s' (%s), so each pod there needs a "
		             "rule, be it 'governed: false'",
		             search->hosting->vcluster, search->hosting->place);
	else
		return SELECTION_NOT_GOVERNED;
	return SELECTION_REFUSED;
}

static enum selection_outcome decide(const struct config *config, const Corpoclaw__PodFacts *pod,
                                     struct selection *out)
{
	struct search search = { .pod = pod, .selection = out };

	if (kube_namespace_is_exempt(&config->pods.kubernetes, pod->pod_namespace))
		return SELECTION_NOT_GOVERNED;
	for (size_t i = 0; i < config->pods.rules.count; i++) {
		const struct pod_rule *rule = &config->pods.rules.items[i];
		enum fit fit;

		if (out->rule &&
		    (!rule->governed || (rule->tenant && strcmp(rule->tenant, out->tenant) != 0)))
			continue;
		fit = fit_place(&search, rule);
		if (fit == FIT_YES && !out->rule) {
			out->rule = rule;
			if (!rule->governed)
				return SELECTION_NOT_GOVERNED;
			out->tenant = tenant_of(rule, pod);
		}
		if (fit == FIT_YES)
			fit = strcmp(tenant_of(rule, pod), out->tenant) ? FIT_NO
			                                                : fit_pod(&search, rule);
		/* Labels from the cache can let a pod be, but not tell all that governing needs. */
		if (fit == FIT_YES && pod->namespace_known && !pod->from_cluster)
			fit = want_cluster(&search, rule);
		if (fit != FIT_NO)
			return fit == FIT_YES ? govern(config, rule, out) : SELECTION_REFUSED;
	}
	return without_rule(&search, out);
}

enum selection_outcome tenant_select(const struct config *config, const Corpoclaw__PodFacts *pod,
                                     struct selection *out)
{
	*out = (struct selection){};
	out->outcome = decide(config, pod, out);
	return out->outcome;
}

bool tenant_needs_cluster(const struct config *config, const Corpoclaw__PodFacts *pod)
{
	struct selection selection;

	tenant_select(config, pod, &selection);
	return selection.needs_cluster;
}
