/* SPDX-License-Identifier: Apache-2.0 */
/* Which kind of runtime a pod has. The runtime's own word outranks the name of a class. */
#include "agent/cni/base_spec.h"
#include "agent/pod/pod.h"
#include "base/alloc.h"

/* The CNI plugin or the hook waits meanwhile. */
#define QUESTION_TIMEOUT_MS 10000

/* `handlers` owns the result. */
static int find_handler(const struct pod *pod, struct handlers *handlers,
                        const struct handler **out, struct error *err)
{
	const struct cri cri = { pod->cri.socket, QUESTION_TIMEOUT_MS };
	const Corpoclaw__PodFacts *facts = pod->attachment->pod;
	_cleanup_grpc_ Cri__Pods *listed = NULL;
	const char *name = facts->runtime_class;
	int r = handlers_read(&cri, handlers, err) ?: cri_list_pods(&cri, facts->id, &listed, err);

	if (r < 0)
		return r;
	if (listed && listed->n_items)
		name = listed->items[0]->handler;
	*out = handlers_find(handlers, name);
	return *out ? 0 : error_set(err, ENOKEY, "the runtime has no handler '%s'", name);
}

static int check_trust(const struct supervisor *supervisor, struct error *err)
{
	enum policy_trust trust = supervisor->policy->trust;
	enum handler_kind kind = supervisor->pod->kind;

	if (trust < TRUST_AGENT || (kind != HANDLER_RUNC && kind != HANDLER_UNKNOWN))
		return 0;
	return error_set(err, EPERM,
	                 "the policy says `trust: %s`, and the runtime '%s' %s; give the pod a "
	                 "runtimeClassName of Kata or gVisor",
	                 trust == TRUST_AGENT ? "agent" : "untrusted", supervisor->info.runtime,
	                 kind == HANDLER_RUNC ? "shares the host's kernel"
	                                      : "is not known to have a kernel of its own");
}

/* The hook alone stands between a privileged container and the host. */
static int check_hook(const struct supervisor *supervisor, const struct handler *handler,
                      struct error *err)
{
	/* A default class has no name to go by, and is mostly runc. */
	bool may_be_runc = supervisor->pod->kind == HANDLER_RUNC ||
	                   (!handler && supervisor->pod->kind == HANDLER_UNKNOWN);

	if (!may_be_runc && !supervisor->pod->has_sensor && !supervisor->policy->confidential)
		return 0;
	if (handler && base_spec_check(handler->base_spec, err) < 0)
		return error_wrap(
			err, EOPNOTSUPP,
			"the runtime '%s' would start containers without CorpoClaw's hook",
			handler->name);
	if (!handler && pod_has_path_rules(supervisor->policy))
		return error_set(err, EOPNOTSUPP,
		                 "the policy's file rules need CorpoClaw's hook, and the runtime "
		                 "cannot be asked whether it has it: %s",
		                 supervisor->pod->unasked.message);
	return 0;
}

static int settle_sensor(struct supervisor *supervisor, const struct handler *handler,
                         struct error *err)
{
	const Corpoclaw__Assign *assign = supervisor->assignment->assign;
	struct pod *pod = supervisor->pod;

	for (size_t i = 0; i < assign->n_sensor_classes; i++)
		pod->has_sensor |= !strcmp(assign->sensor_classes[i], pod->plugin.name);
	if (!pod->has_sensor)
		return 0;
	if (!handler)
		return error_set(
			err, EOPNOTSUPP,
			"the guest's sensor needs CorpoClaw's hook, and the runtime cannot "
			"be asked whether it has it: %s",
			pod->unasked.message);
	if (pod->kind != HANDLER_KATA && pod->kind != HANDLER_KATA_CONFIDENTIAL)
		return error_set(
			err, EOPNOTSUPP,
			"`pods.sensor_classes` lists '%s', which has no Kata guest on this "
			"host; take it out",
			handler->name);
	return 0;
}

int pod_identify_runtime(struct supervisor *supervisor, struct error *err)
{
	_cleanup_(handlers_free) struct handlers handlers = {};
	const struct handler *handler = NULL;
	struct pod *pod = supervisor->pod;
	const char *class = pod->attachment->pod->runtime_class;
	int r;

	if (!*class)
		class = "unknown";
	if (find_handler(pod, &handlers, &handler, &pod->unasked) == -ENOKEY)
		return error_set(err, ENOENT, "%s", pod->unasked.message);
	pod->kind = handler ? handler->kind : handler_kind_of_name(class);
	pod->plugin.name = supervisor->info.runtime = xstrdup(handler ? handler->name : class);
	pod->record.shares_kernel = pod->kind == HANDLER_RUNC;
	if (pod->record.shares_kernel)
		pod->plugin.flags |= CORPOCLAW_SHARES_HOST_KERNEL;
	r = check_trust(supervisor, err) ?: settle_sensor(supervisor, handler, err);
	r = r ?: pod_check_confidential(supervisor, handler, err);
	return r ?: check_hook(supervisor, handler, err);
}

int pod_confirm_runtime(const struct pod *pod, struct error *err)
{
	_cleanup_(handlers_free) struct handlers handlers = {};
	const struct handler *handler = NULL;
	int r = find_handler(pod, &handlers, &handler, err);

	/* The start event has said that nothing could be confirmed. */
	if (r < 0)
		return *pod->unasked.message ? 0 : r;
	if (handler->kind != pod->kind)
		return error_set(err, EPERM,
		                 "the pod was admitted for the runtime '%s', and has '%s'",
		                 pod->plugin.name, handler->name);
	return 0;
}
