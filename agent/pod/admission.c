/* SPDX-License-Identifier: Apache-2.0 */
/* Whether a pod is governed, and as whom. The CNI plugin's own selection does not count. */
#include "agent/daemon/daemon.h"
#include "agent/tenant/rights.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

#define TASK_KEY "corpoclaw.io/task"
#define POD_USER "system:pod"
#define NAME_MAX_BYTES 253
#define IMAGES_MAX_BYTES 2048
#define ID_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"

int pods_check_id(const char *what, const char *id, struct error *err)
{
	if (!*id || strlen(id) > NAME_MAX_BYTES || id[strspn(id, ID_LETTERS)])
		return error_set(err, EINVAL,
		                 "the %s must be 1 to %d letters, digits, '_', '.' or '-'", what,
		                 NAME_MAX_BYTES);
	return 0;
}

static int check_names(const Corpoclaw__PodFacts *pod, struct error *err)
{
	return admission_check_label("pod's name", pod->name, NAME_MAX_BYTES, err) ?:
	       admission_check_label("namespace", pod->pod_namespace, NAME_MAX_BYTES, err) ?:
	       admission_check_label("pod's uid", pod->uid, NAME_MAX_BYTES, err) ?:
	       admission_check_label("owner's uid", pod->owner_uid, NAME_MAX_BYTES, err) ?:
	       admission_check_label("runtime class", pod->runtime_class, NAME_MAX_BYTES, err);
}

/* A task only groups one tenant's sandboxes, so the pod may name it, as a run may. */
static char *name_task(const Corpoclaw__PodFacts *pod)
{
	const char *task = labels_find(pod->labels, pod->n_labels, TASK_KEY)
	                           ?: labels_find(pod->annotations, pod->n_annotations, TASK_KEY);

	if (task && *task)
		return xstrdup(task);
	/* So that a bar on the task holds for the pod that replaces this one. */
	task = *pod->owner_uid ? pod->owner_uid : pod->uid;
	return xstrndup(*task ? task : pod->id, LABEL_MAX);
}

void pods_join_images(const Corpoclaw__PodFacts *pod, struct buffer *out)
{
	for (size_t i = 0; i < pod->n_images; i++) {
		if (out->size + strlen(pod->images[i]) > IMAGES_MAX_BYTES)
			break;
		buffer_printf(out, "%s", out->size ? "," : "");
		text_escape(out, pod->images[i], strlen(pod->images[i]));
	}
}

static Corpoclaw__Cluster describe_cluster(const struct pods_config *config)
{
	Corpoclaw__Cluster cluster = CORPOCLAW__CLUSTER__INIT;

	if (config->kubernetes.server) {
		cluster.server = config->kubernetes.server;
		cluster.ca_file = config->kubernetes.ca_file;
		cluster.token_file = config->kubernetes.token_file;
		cluster.node = config->kubernetes.node;
		cluster.timeout_ms = config->kubernetes.timeout_ms;
	}
	return cluster;
}

static int make_order(const struct daemon *daemon, const struct selection *selection,
                      Corpoclaw__Assign assign, Corpoclaw__Order **out, struct error *err)
{
	const Corpoclaw__PodFacts *pod = assign.pod->pod;
	Corpoclaw__Cluster cluster = describe_cluster(&daemon->config.pods);
	Corpoclaw__SandboxInfo info = CORPOCLAW__SANDBOX_INFO__INIT;
	Corpoclaw__RunRequest request = CORPOCLAW__RUN_REQUEST__INIT;
	Corpoclaw__PodOrigin origin = CORPOCLAW__POD_ORIGIN__INIT;
	Corpoclaw__Account account = CORPOCLAW__ACCOUNT__INIT;
	Corpoclaw__Order order = CORPOCLAW__ORDER__INIT;
	_cleanup_(rights_free) struct rights rights = {};
	_cleanup_free_ char *task = name_task(pod);
	_cleanup_buffer_ struct buffer images = {};
	int r = admission_check_label("task in " TASK_KEY, task, LABEL_MAX, err)
	                ?: rights_of_pod(&daemon->config, daemon, selection, pod, &rights, err);

	if (r < 0)
		return r;
	pods_join_images(pod, &images);
	origin.pod = pod->name;
	origin.namespace_ = pod->pod_namespace;
	origin.pod_uid = pod->uid;
	origin.image = images.data ?: "";
	info.tenant = (char *)selection->tenant;
	info.user = POD_USER;
	info.task = request.task = task;
	info.started_ns = clock_ns(CLOCK_REALTIME);
	info.state = "starting";
	info.in_pod = &origin;
	info.pod_id = pod->id;
	request.policy = rights.policy;

	assign.request = &request;
	assign.info = &info;
	assign.account = &account;
	assign.bounds = rights.bounds;
	assign.n_bounds = rights.bound_count;
	assign.identity = daemon->config.identity;
	assign.cluster = &cluster;
	assign.annotations = daemon->config.pods.annotations.items;
	assign.n_annotations = daemon->config.pods.annotations.count;
	assign.sensor_classes = daemon->config.pods.sensor_classes.items;
	assign.n_sensor_classes = daemon->config.pods.sensor_classes.count;
	order.type_case = CORPOCLAW__ORDER__TYPE_ASSIGN;
	order.assign = &assign;
	*out = message_copy(&order.base);
	return 0;
}

int pods_admit(const struct daemon *daemon, const char *actor, Corpoclaw__PodAttachRequest *request,
               Corpoclaw__Order **out, struct error *err)
{
	Corpoclaw__Assign assign = CORPOCLAW__ASSIGN__INIT;
	struct selection selection;
	int r;

	if (tenant_select(&daemon->config, request->pod, &selection) == SELECTION_NOT_GOVERNED)
		return 0;
	if (selection.outcome == SELECTION_REFUSED)
		return error_set(err, EPERM, "%s", selection.reason.message);
	r = check_names(request->pod, err);
	if (r < 0)
		return r;
	if (request->pod->host_network)
		return error_set(err, EPERM,
		                 "with hostNetwork a pod has no link that could be governed");
	assign.actor = (char *)actor;
	assign.pod = request;
	return make_order(daemon, &selection, assign, out, err);
}
