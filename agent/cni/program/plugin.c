/* SPDX-License-Identifier: Apache-2.0 */
/* The chained CNI plugin. It changes nothing in a pod's network, and only tells the agent of it. */
#include "agent/cli/cli.h"
#include "agent/cni/ask.h"
#include "agent/cni/pod_cgroup.h"
#include "agent/cni/program/program.h"
#include "agent/cni/state.h"
#include "agent/cni/verdict.h"
#include "base/fd.h"
#include "base/message.h"
#include "base/text.h"

/* A supervisor also notices by itself that its pod's link is gone. */
#define FAREWELL_MS 3000

static enum cni_code attach(const struct cni_call *call, Corpoclaw__PodFacts *pod,
                            struct error *err)
{
	_cleanup_(strings_free) struct strings addresses = {}, gateways = {};
	_cleanup_free_ char *cgroup =
		pod_cgroup_find(pod_cgroup_root(), call->cgroup_parent, pod->uid);
	Corpoclaw__PodAttachRequest order = CORPOCLAW__POD_ATTACH_REQUEST__INIT;
	Corpoclaw__Request request = CORPOCLAW__REQUEST__INIT;
	enum cni_code code;
	bool governed;

	if (cni_call_addresses(call, &addresses, &gateways, err) < 0)
		return CNI_REFUSED;
	order.pod = pod;
	order.network = (char *)call->network;
	order.netns = (char *)call->environment.netns;
	order.interface = (char *)call->environment.interface;
	order.addresses = addresses.items;
	order.n_addresses = addresses.count;
	order.gateways = gateways.items;
	order.n_gateways = gateways.count;
	order.cgroup = cgroup;
	request.type_case = CORPOCLAW__REQUEST__TYPE_POD_ATTACH;
	request.pod_attach = &order;
	code = ask_agent(call->settings.state_dir, &request, call->settings.patience_ms, &governed,
	                 err);
	if (code || governed)
		return code;
	error_format(err, 0,
	             "the configuration governs it, but the agent runs with another; use "
	             "`corpoclaw agent reload`");
	return CNI_TRY_LATER;
}

static enum cni_code add(const struct cni_call *call, struct error *err)
{
	_cleanup_message_ Corpoclaw__PodFacts *governed = NULL;
	enum cni_code code = verdict_find(&call->settings, call->pod, &governed, err);
	int r;

	if (code)
		return code;
	/* First, so that the DEL after a time-out undoes whatever the agent does late. */
	r = mark_write(call->settings.state_dir, call->pod->id,
	               governed ? MARK_GOVERNED : MARK_FREE, call->network,
	               call->environment.interface);
	if (governed && r < 0) {
		error_format(err, -r, "cannot write in %s", call->settings.state_dir);
		return CNI_IO_FAILURE;
	}
	code = governed ? attach(call, governed, err) : CNI_FINE;
	if (!code)
		puts(call->previous_result);
	return code;
}

static Corpoclaw__PodReference reference_to(const struct cni_call *call)
{
	Corpoclaw__PodReference reference = CORPOCLAW__POD_REFERENCE__INIT;

	reference.id = (char *)call->environment.id;
	reference.interface = (char *)call->environment.interface;
	return reference;
}

static enum cni_code check(const struct cni_call *call, struct error *err)
{
	enum mark mark = mark_read(call->settings.state_dir, call->pod->id);
	Corpoclaw__PodReference reference = reference_to(call);
	Corpoclaw__Request request = CORPOCLAW__REQUEST__INIT;
	_cleanup_message_ Corpoclaw__PodFacts *wanted = NULL;
	enum cni_code code = CNI_FINE;
	bool attached = false;

	request.type_case = CORPOCLAW__REQUEST__TYPE_POD_CHECK;
	request.pod_check = &reference;
	if (mark == MARK_NONE)
		code = verdict_find(&call->settings, call->pod, &wanted, err);
	if (mark == MARK_GOVERNED)
		code = ask_agent(call->settings.state_dir, &request, call->settings.patience_ms,
		                 &attached, err);
	if (code || attached || (mark != MARK_GOVERNED && !wanted))
		return code;
	error_format(err, 0, "it is governed, but no policy is on its link; delete the pod");
	return CNI_UNKNOWN_CONTAINER;
}

static void detach(const struct cni_call *call)
{
	Corpoclaw__PodReference reference = reference_to(call);
	Corpoclaw__Request request = CORPOCLAW__REQUEST__INIT;
	bool governed;

	request.type_case = CORPOCLAW__REQUEST__TYPE_POD_DETACH;
	request.pod_detach = &reference;
	if (mark_remove(call->settings.state_dir, reference.id, reference.interface) ==
	    MARK_GOVERNED)
		ask_agent(call->settings.state_dir, &request, FAREWELL_MS, &governed, NULL);
}

static void collect(const struct cni_call *call)
{
	Corpoclaw__PodCollectRequest order = CORPOCLAW__POD_COLLECT_REQUEST__INIT;
	Corpoclaw__Request request = CORPOCLAW__REQUEST__INIT;
	_cleanup_(strings_free) struct strings valid = {};
	bool governed;

	if (!cni_call_valid_ids(call, &valid))
		return;
	order.network = (char *)call->network;
	order.valid_ids = valid.items;
	order.n_valid_ids = valid.count;
	request.type_case = CORPOCLAW__REQUEST__TYPE_POD_COLLECT;
	request.pod_collect = &order;
	marks_collect(call->settings.state_dir, call->network, &valid);
	ask_agent(call->settings.state_dir, &request, FAREWELL_MS, &governed, NULL);
}

static void print_versions(const struct cni_call *call)
{
	json_t *versions = json_array();

	for (size_t i = 0; cni_versions[i]; i++)
		json_array_append_new(versions, json_string(cni_versions[i]));
	cli_print_json(json_pack("{s:s, s:o}", "cniVersion", call->version, "supportedVersions",
	                         versions));
}

/* STATUS always succeeds: a failure would take the whole node out of service. */
static enum cni_code serve(const struct cni_call *call, struct error *err)
{
	if (call->command == CNI_ADD)
		return add(call, err);
	if (call->command == CNI_CHECK)
		return check(call, err);
	if (call->command == CNI_DEL)
		detach(call);
	else if (call->command == CNI_GC)
		collect(call);
	else if (call->command == CNI_VERSION)
		print_versions(call);
	return CNI_FINE;
}

int plugin_main(void)
{
	const struct cni_environment environment = { getenv("CNI_COMMAND"),
		                                     getenv("CNI_CONTAINERID"), getenv("CNI_NETNS"),
		                                     getenv("CNI_IFNAME"), getenv("CNI_ARGS") };
	_cleanup_buffer_ struct buffer input = {}, shown = {};
	_cleanup_(cni_call_free) struct cni_call call = {};
	int r = fd_read_all(STDIN_FILENO, CNI_INPUT_MAX, &input);
	struct error err;
	enum cni_code code = cni_call_parse(&environment, &input, &call, &err);

	if (r < 0) {
		code = CNI_IO_FAILURE;
		error_format(&err, -r, "cannot read standard input, of up to 4 MiB");
	}
	call.settings.state_dir = call.settings.state_dir ?: cli_state_dir();
	if (!code)
		code = serve(&call, &err);
	if (!code)
		return fflush(stdout) ? EXIT_FAILURE : EXIT_SUCCESS;
	if (call.pod && !text_starts_with(err.message, "pod ")) /* the agent may have named it */
		error_prepend(&err, "pod %.64s/%.253s", call.pod->pod_namespace, call.pod->name);
	/* A DEL that fails is tried for ever, and keeps the plugins before us from theirs. */
	if (call.command == CNI_DEL)
		return cli_fail(EXIT_SUCCESS, "%s", err.message);
	buffer_printf(&shown, "corpoclaw: ");
	text_escape_message(&shown, err.message);
	cli_print_json(json_pack("{s:s, s:i, s:s}", "cniVersion", call.version, "code", code, "msg",
	                         shown.data));
	return EXIT_FAILURE;
}
