/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/tenant/rights.h"

#include "agent/fleet/bundle.h"
#include "base/alloc.h"
#include "base/message.h"
#include "base/text.h"

static int resolve(const struct daemon *daemon, const struct policy_reference *reference,
                   Corpoclaw__PolicyInput **out, struct error *err)
{
	if (reference->input) {
		*out = message_copy(&reference->input->base);
		return 0;
	}
	if (!daemon || !text_starts_with(reference->text, BUNDLE_REFERENCE))
		return error_set(err, ENOENT, "only the running agent has %s", reference->text);
	return member_policy(daemon, reference->text + strlen(BUNDLE_REFERENCE), out, err);
}

static int add_bound(const struct daemon *daemon, const struct policy_reference *reference,
                     const char *role, struct rights *rights, struct error *err)
{
	Corpoclaw__Bound *bound;
	int r;

	if (!reference)
		return 0;
	bound = rights->bounds[rights->bound_count++] = xcalloc(1, sizeof(*bound));
	corpoclaw__bound__init(bound);
	bound->role = xstrdup(role);
	r = resolve(daemon, reference, &bound->policy, err);
	return r < 0 ? error_wrap(err, r, "%s", role) : 0;
}

int rights_of_tenant(const struct config *config, const struct daemon *daemon, const char *tenant,
                     struct rights *out, struct error *err)
{
	const struct tenant *entry = tenancy_find(&config->tenancy, tenant);
	_cleanup_free_ char *role = xasprintf("the policy of tenant '%s'", tenant);

	return add_bound(daemon, entry ? entry->policy : NULL, role, out, err)
	               ?: add_bound(daemon, config->tenancy.ceiling, "the ceiling", out, err);
}

/* It can extend profiles, and no file: a supervisor opens none. */
static int take_grant(const char *text, struct rights *out, struct error *err)
{
	Corpoclaw__PolicySource source = CORPOCLAW__POLICY_SOURCE__INIT, *sources = &source;
	Corpoclaw__PolicyInput input = CORPOCLAW__POLICY_INPUT__INIT;

	if (strlen(text) > GRANT_SIZE_MAX)
		return error_set(err, E2BIG, "the annotation %s is over the limit of %u KiB",
		                 GRANT_ANNOTATION, GRANT_SIZE_MAX >> 10);
	input.path = source.path = GRANT_ANNOTATION;
	source.text = message_bytes(text);
	input.sources = &sources;
	input.n_sources = 1;
	out->policy = message_copy(&input.base);
	return 0;
}

/* The narrowest in rank is the policy, and the others bound it. */
int rights_of_pod(const struct config *config, const struct daemon *daemon,
                  const struct selection *selection, const Corpoclaw__PodFacts *pod,
                  struct rights *out, struct error *err)
{
	const char *grant = labels_find(pod->annotations, pod->n_annotations, GRANT_ANNOTATION);
	int r;

	if (selection->outcome != SELECTION_GOVERNED)
		return error_set(err, EINVAL, "the pod is not governed");
	if (!grant && !selection->rule_policy)
		return resolve(daemon, selection->tenant_policy, &out->policy, err)
		               ?: add_bound(daemon, config->tenancy.ceiling, "the ceiling", out,
		                            err);
	if (grant)
		r = take_grant(grant, out, err)
		            ?: add_bound(daemon, selection->rule_policy, "the namespace's policy",
		                         out, err);
	else
		r = resolve(daemon, selection->rule_policy, &out->policy, err);
	return r ?: rights_of_tenant(config, daemon, selection->tenant, out, err);
}

void rights_free(struct rights *rights)
{
	message_free(rights->policy);
	for (size_t i = 0; i < rights->bound_count; i++)
		message_free(rights->bounds[i]);
	*rights = (struct rights){};
}
