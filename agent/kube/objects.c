/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/kube/objects.h"

#include "agent/kube/settings.h"
#include "base/alloc.h"
#include "base/cleanup.h"

#define PORT_MAX 65535
/* The kubelet gives the runtime a static pod's own uid; the API server has only its mirror. */
#define MIRROR_ANNOTATION "kubernetes.io/config.mirror"

/* Remembers the first field that had the wrong type, so that a walk is checked once, at its end. */
struct walk {
	const char *wrong;
};

static const json_t *member(struct walk *walk, const json_t *parent, const char *key,
                            json_type type)
{
	const json_t *value = json_object_get(parent, key);

	if (!value || json_is_null(value) || (type == JSON_TRUE && json_is_false(value)))
		return NULL;
	if (json_typeof(value) == type)
		return value;
	walk->wrong = walk->wrong ?: key;
	return NULL;
}

static const char *text_of(struct walk *walk, const json_t *parent, const char *key)
{
	return json_string_value(member(walk, parent, key, JSON_STRING)) ?: "";
}

static int walk_end(const struct walk *walk, struct error *err)
{
	return walk->wrong ? error_set(err, EBADMSG, "'%s' has the wrong type", walk->wrong) : 0;
}

int kube_object_parse(const char *text, size_t size, const char *kind, const char *name,
                      json_t **out, struct error *err)
{
	json_error_t cause;
	json_auto_t *object = json_loadb(text, size, JSON_REJECT_DUPLICATES, &cause);
	struct walk walk = {};

	if (!object)
		return error_set(err, EBADMSG, "the answer is not JSON: %s", cause.text);
	if (strcmp(text_of(&walk, object, "kind"), kind) != 0 ||
	    strcmp(text_of(&walk, json_object_get(object, "metadata"), "name"), name) != 0)
		return error_set(err, EBADMSG, "the answer is not the %s %s", kind, name);
	*out = TAKE_PTR(object);
	return 0;
}

static void read_map(struct walk *walk, const json_t *object, const char *which,
                     Corpoclaw__Label ***labels, size_t *count)
{
	const json_t *map = member(walk, json_object_get(object, "metadata"), which, JSON_OBJECT);
	const json_t *value;
	const char *key;

	json_object_foreach((json_t *)map, key, value) {
		Corpoclaw__Label *label = xcalloc(1, sizeof(*label));

		corpoclaw__label__init(label);
		label->key = xstrdup(key);
		label->value = xstrdup(json_string_value(value) ?: "");
		*ARRAY_PUSH(*labels, *count) = label;
		if (!json_is_string(value))
			walk->wrong = which;
	}
}

int kube_object_labels(const json_t *object, Corpoclaw__Label ***labels, size_t *count,
                       struct error *err)
{
	struct walk walk = {};

	read_map(&walk, object, "labels", labels, count);
	return walk_end(&walk, err);
}

/* A port is a number, or the name of one of the container's ports. */
static json_int_t port_number(struct walk *walk, const json_t *container, const json_t *port)
{
	const json_t *ports = member(walk, container, "ports", JSON_ARRAY), *named;
	size_t i;

	json_array_foreach(ports, i, named)
		if (json_equal(port, json_object_get(named, "name")))
			return json_integer_value(json_object_get(named, "containerPort"));
	return json_integer_value(port);
}

static void add_probe_port(struct walk *walk, const json_t *container, const json_t *handler,
                           Corpoclaw__PodFacts *facts)
{
	const json_t *call = member(walk, handler, "httpGet", JSON_OBJECT)   ?:
	                     member(walk, handler, "tcpSocket", JSON_OBJECT) ?:
	                     member(walk, handler, "grpc", JSON_OBJECT);
	json_int_t port = port_number(walk, container, json_object_get(call, "port"));

	if (port < 1 || port > PORT_MAX)
		return;
	for (size_t i = 0; i < facts->n_probe_ports; i++)
		if (facts->probe_ports[i] == port)
			return;
	*ARRAY_PUSH(facts->probe_ports, facts->n_probe_ports) = port;
}

static void read_containers(struct walk *walk, const json_t *containers, Corpoclaw__PodFacts *facts)
{
	static const char *const probes[] = { "startupProbe", "readinessProbe", "livenessProbe" };
	static const char *const hooks[] = { "postStart", "preStop" };
	const json_t *container;
	size_t i;

	json_array_foreach(containers, i, container) {
		const json_t *lifecycle = member(walk, container, "lifecycle", JSON_OBJECT);

		*ARRAY_PUSH(facts->images, facts->n_images) =
			xstrdup(text_of(walk, container, "image"));
		for (size_t j = 0; j < ARRAY_SIZE(probes); j++)
			add_probe_port(walk, container,
			               member(walk, container, probes[j], JSON_OBJECT), facts);
		for (size_t j = 0; j < ARRAY_SIZE(hooks); j++)
			add_probe_port(walk, container,
			               member(walk, lifecycle, hooks[j], JSON_OBJECT), facts);
	}
}

static const char *controller_uid(struct walk *walk, const json_t *metadata)
{
	const json_t *owners = member(walk, metadata, "ownerReferences", JSON_ARRAY), *owner;
	size_t i;

	json_array_foreach(owners, i, owner)
		if (member(walk, owner, "controller", JSON_TRUE))
			return text_of(walk, owner, "uid");
	return "";
}

int kube_pod_describe(const json_t *pod, const char *uid, const char *node,
                      Corpoclaw__PodFacts *facts, const char **class_name, struct error *err)
{
	struct walk walk = {};
	const json_t *metadata = member(&walk, pod, "metadata", JSON_OBJECT),
		     *spec = member(&walk, pod, "spec", JSON_OBJECT),
		     *annotations = member(&walk, metadata, "annotations", JSON_OBJECT);

	if (!*uid)
		return error_set(err, EINVAL, "the runtime did not give the pod's uid");
	if (strcmp(text_of(&walk, metadata, "uid"), uid) != 0 &&
	    strcmp(text_of(&walk, annotations, MIRROR_ANNOTATION), uid) != 0)
		return error_set(err, ESTALE, "the pod of that name has another uid than %s", uid);
	if (strcmp(text_of(&walk, spec, "nodeName"), node) != 0)
		return error_set(err, ESTALE, "the pod is not bound to the node %s", node);
	*class_name = text_of(&walk, spec, "runtimeClassName");
	if (**class_name && !kube_is_name(*class_name))
		walk.wrong = "runtimeClassName";
	read_map(&walk, pod, "labels", &facts->labels, &facts->n_labels);
	read_map(&walk, pod, "annotations", &facts->annotations, &facts->n_annotations);
	read_containers(&walk, member(&walk, spec, "containers", JSON_ARRAY), facts);
	read_containers(&walk, member(&walk, spec, "initContainers", JSON_ARRAY), facts);
	facts->host_network = !!member(&walk, spec, "hostNetwork", JSON_TRUE);
	facts->owner_uid = xstrdup(controller_uid(&walk, metadata));
	return walk_end(&walk, err);
}

json_t *kube_node_ready_patch(const json_t *node, bool ready)
{
	struct walk walk = {};
	const json_t *metadata = json_object_get(node, "metadata");
	const json_t *taints = member(&walk, json_object_get(node, "spec"), "taints", JSON_ARRAY);
	bool labelled = json_object_get(json_object_get(metadata, "labels"), KUBE_READY_LABEL);
	json_auto_t *kept = json_array();
	json_t *taint;
	size_t i;

	json_array_foreach(taints, i, taint)
		if (!ready || strcmp(text_of(&walk, taint, "key"), KUBE_START_TAINT) != 0)
			json_array_append(kept, taint);
	if (json_array_size(kept) != json_array_size(taints))
		/* The list is replaced whole, so the version has to show that it is current. */
		return json_pack("{s:{s:{ss},ss},s:{sO}}", "metadata", "labels", KUBE_READY_LABEL,
		                 "true", "resourceVersion",
		                 text_of(&walk, metadata, "resourceVersion"), "spec", "taints",
		                 kept);
	if (labelled == ready)
		return NULL;
	return json_pack("{s:{s:{ss?}}}", "metadata", "labels", KUBE_READY_LABEL,
	                 ready ? "true" : NULL);
}

static json_int_t number_of(const json_t *object, const char *section, const char *key)
{
	json_int_t value =
		json_integer_value(json_object_get(json_object_get(object, section), key));

	return MIN(MAX(value, 0), INT32_MAX);
}

unsigned int kube_daemon_set_nodes_left(const json_t *set)
{
	json_int_t wanted = number_of(set, "status", "desiredNumberScheduled"),
		   updated = number_of(set, "status", "updatedNumberScheduled"),
		   ready = number_of(set, "status", "numberReady");

	if (number_of(set, "status", "observedGeneration") <
	    number_of(set, "metadata", "generation"))
		return MAX(wanted, 1);
	return wanted - MIN(wanted, MIN(updated, ready));
}
