/* SPDX-License-Identifier: Apache-2.0 */
/* The steps of a launch that give the sandbox its resolver, its filter and its ways in. */
#include "agent/sandbox/launch.h"
#include "agent/service/service.h"
#include "base/alloc.h"

int supervisor_start_resolver(struct supervisor *supervisor, struct error *err)
{
	struct slot *slot = &supervisor->slot;
	bool pod = slot->pod_link.ifindex;
	const char *own = pod ? slot->plan->cluster_dns : supervisor->request->dns;
	const char *upstream = *own ? own : slot->plan->dns;
	const struct resolver_options options = {
		.policy = supervisor->policy,
		.upstream = *upstream ? upstream : NULL,
		.id = slot_resolver_id(),
		.ipv6 = slot->link.ipv6,
		.cluster_domain = pod ? slot->plan->cluster_domain : NULL,
		.narrowed = &slot->enforcer->state->narrowed,
	};

	return resolver_start(&slot->resolver, &options, err);
}

int launch_open_network(struct supervisor *supervisor, struct error *err)
{
	struct slot *slot = &supervisor->slot;

	slot->enforcer->state->dns_udp_port = slot->resolver.udp_port;
	slot->enforcer->state->dns_tcp_port = slot->resolver.tcp_port;
	return supervisor_start_resolver(supervisor, err)
	               ?: supervisor_open_ring(supervisor, err) ?: enforcer_arm(slot->enforcer, supervisor->policy, err);
}

int launch_publish_ports(struct supervisor *supervisor, struct error *err)
{
	const struct policy *policy = supervisor->policy;
	const struct ingress_options options = {
		.policy = policy,
		.link = &supervisor->slot.link,
		.enforcer = supervisor->slot.enforcer,
		.user = supervisor->user.uid,
		.relay_id = slot_relay_id(),
		.has_tap = supervisor_is_machine(supervisor),
	};
	const char *limitation = supervisor_sees_calls(supervisor)
	                                 ? NULL
	                                 : "on this runtime the server must listen on 0.0.0.0";
	int r = ingress_open(&supervisor->ingress, &options, err);

	if (r < 0 || !policy->published_count)
		return r;
	for (size_t i = 0; i < policy->published_count; i++) {
		_cleanup_free_ char *text = xasprintf(
			"port %u is published at %s, and is a way out to whoever connects%s%s",
			policy->published[i].port, ingress_endpoint(&policy->published[i]).text,
			limitation ? "; " : "", limitation ?: "");

		supervisor_tell(supervisor, text, false);
	}
	return 0;
}

/* The doors of every phase open now, so that none can fail half way through the run. */
int launch_open_services(struct supervisor *supervisor, struct error *err)
{
	const struct policy *whole = policy_whole(supervisor->policy);
	int r = 0;

	if (supervisor_is_warm_up(supervisor))
		return policy_refuse_services(whole, "a template's warm-up", err);
	for (size_t i = 0; !r && i < policy_stage_count(whole); i++)
		r = service_client_prepare(supervisor, policy_stage(whole, i), err);
	return r ?: service_server_open(supervisor, err);
}
