/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/cni/call.h"

#include <ctype.h>
#include <string.h>

#include "agent/cni/json_text.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/message.h"

#define ID_MAX 200
#define PATIENCE_MAX_SECONDS 600
#define ADDRESSES_MAX 16

#define fail(err, code, ...) (error_format(err, 0, __VA_ARGS__), code)

const char *const cni_versions[] = { "0.3.0", "0.3.1", "0.4.0", "1.0.0", CNI_NEWEST, NULL };

static const struct {
	const char *name;
	const char *since;
} commands[CNI_UNKNOWN] = {
	[CNI_ADD] = { "ADD", "" },
	[CNI_DEL] = { "DEL", "" },
	[CNI_CHECK] = { "CHECK", "0.4.0" },
	[CNI_GC] = { "GC", "1.1.0" },
	[CNI_STATUS] = { "STATUS", "1.1.0" },
	[CNI_VERSION] = { "VERSION", "" },
};

bool cni_version_is_known(const char *version)
{
	for (size_t i = 0; version && cni_versions[i]; i++)
		if (!strcmp(version, cni_versions[i]))
			return true;
	return false;
}

bool cni_is_id(const char *text)
{
	if (!text || !isalnum((unsigned char)*text) || strlen(text) > ID_MAX)
		return false;
	while (isalnum((unsigned char)*text) || (*text && strchr("_.-", *text)))
		text++;
	return !*text;
}

/* CNI_ARGS is KEY=VALUE;KEY=VALUE. */
static char *argument(const char *list, const char *key)
{
	size_t length = strlen(key);

	for (const char *at = list ?: ""; *at; at += strcspn(at, ";"), at += !!*at)
		if (!strncmp(at, key, length) && at[length] == '=')
			return xstrndup(at + length + 1, strcspn(at + length + 1, ";"));
	return xstrdup("");
}

/* A NUL would hide the rest of a value from whoever judges it. */
static char *whole_text(const json_t *value)
{
	size_t size = json_string_length(value);
	char *text = xcalloc(size + 1, 1);

	for (size_t i = 0; i < size; i++)
		text[i] = (char)(json_string_value(value)[i] ?: '?');
	return text;
}

static void read_pod(struct cni_call *call)
{
	const json_t *runtime = json_object_get(call->input, "runtimeConfig");
	json_t *annotations = json_object_get(runtime, CNI_ANNOTATIONS), *value;
	Corpoclaw__PodFacts *pod = call->pod = xcalloc(1, sizeof(*pod));
	const char *key;

	corpoclaw__pod_facts__init(pod);
	pod->id = xstrdup(call->environment.id);
	pod->pod_namespace = argument(call->environment.arguments, "K8S_POD_NAMESPACE");
	pod->name = argument(call->environment.arguments, "K8S_POD_NAME");
	pod->uid = argument(call->environment.arguments, "K8S_POD_UID");
	pod->runtime_class = xstrdup(call->settings.runtime_class ?: "");
	json_object_foreach(annotations, key, value) {
		Corpoclaw__Label *label = xcalloc(1, sizeof(*label));

		corpoclaw__label__init(label);
		label->key = xstrdup(key);
		label->value = whole_text(value);
		*ARRAY_PUSH(pod->annotations, pod->n_annotations) = label;
	}
	call->cgroup_parent = json_text_string(runtime, "cgroupPath");
}

static bool read_path(const json_t *input, const char *key, const char **out, struct error *err)
{
	*out = json_text_string(input, key);
	if (*out ? **out == '/' : !json_object_get(input, key))
		return true;
	*out = NULL;
	return fail(err, false, "'%s' in the CNI chain's entry is not an absolute path", key);
}

static bool read_settings(const json_t *input, struct cni_settings *out, struct error *err)
{
	const json_t *patience = json_object_get(input, "timeout_seconds");
	double seconds = patience ? json_number_value(patience) : CNI_PATIENCE_SECONDS;

	if (!read_path(input, "state_dir", &out->state_dir, err) ||
	    !read_path(input, "config", &out->config, err))
		return false;
	out->runtime_class = json_text_string(input, "runtime_class");
	if (json_object_get(input, "runtime_class") && !cni_is_id(out->runtime_class))
		return fail(err, false, "'runtime_class' in the CNI chain's entry is not a name");
	if (seconds < 1 || seconds > PATIENCE_MAX_SECONDS)
		return fail(err, false,
		            "'timeout_seconds' in the CNI chain's entry is not from 1 to %d",
		            PATIENCE_MAX_SECONDS);
	out->patience_ms = (int)(seconds * 1000);
	return true;
}

static enum cni_code read_attachment(const struct buffer *input, struct cni_call *call,
                                     struct error *err)
{
	const struct cni_environment *given = &call->environment;
	struct json_item result;

	if (!cni_is_id(given->id))
		return fail(err, CNI_BAD_ENVIRONMENT, "CNI_CONTAINERID is missing, or is no id");
	if (!given->interface || !*given->interface)
		return fail(err, CNI_BAD_ENVIRONMENT, "CNI_IFNAME is missing");
	if (call->command == CNI_DEL)
		return CNI_FINE;
	if (!given->netns || !*given->netns)
		return fail(err, CNI_BAD_ENVIRONMENT, "CNI_NETNS is missing");
	if (!json_text_member(input, json_text_root(input), "prevResult", &result) ||
	    input->data[result.value] != '{')
		return fail(err, CNI_BAD_CONFIGURATION,
		            "there is no prevResult; put " CNI_TYPE
		            " last in a chain, after the plugin that makes the pod's link");
	call->previous_result = xstrndup(input->data + result.value, result.end - result.value);
	read_pod(call);
	return CNI_FINE;
}

enum cni_code cni_call_parse(const struct cni_environment *environment, const struct buffer *input,
                             struct cni_call *out, struct error *err)
{
	const char *version;

	*out = (struct cni_call){ .environment = *environment, .version = CNI_NEWEST };
	while (out->command < CNI_UNKNOWN &&
	       strcmp(commands[out->command].name, environment->command ?: "") != 0)
		out->command++;
	if (out->command == CNI_UNKNOWN)
		return fail(err, CNI_BAD_ENVIRONMENT,
		            "CNI_COMMAND is not ADD, DEL, CHECK, GC, STATUS or VERSION");
	out->input = json_text_parse("standard input", input, err);
	version = json_text_string(out->input, "cniVersion");
	if (cni_version_is_known(version))
		out->version = version;
	if (out->command == CNI_VERSION)
		return CNI_FINE;
	if (!out->input)
		return CNI_BAD_JSON;
	if (out->version != version)
		return fail(err, CNI_BAD_VERSION,
		            "cniVersion '%.20s' is not from %s to " CNI_NEWEST, version ?: "",
		            cni_versions[0]);
	if (strcmp(version, commands[out->command].since) < 0)
		return fail(err, CNI_BAD_VERSION, "%s needs cniVersion %s", environment->command,
		            commands[out->command].since);
	out->network = json_text_string(out->input, "name");
	if (!out->network || !*out->network)
		return fail(err, CNI_BAD_CONFIGURATION, "the network has no name");
	if (!read_settings(out->input, &out->settings, err))
		return CNI_BAD_CONFIGURATION;
	return out->command >= CNI_GC ? CNI_FINE : read_attachment(input, out, err);
}

static bool is_inside(const json_t *interface)
{
	return *(json_text_string(interface, "sandbox") ?: "");
}

int cni_call_addresses(const struct cni_call *call, struct strings *addresses,
                       struct strings *gateways, struct error *err)
{
	const json_t *result = json_object_get(call->input, "prevResult"), *item;
	const json_t *interfaces = json_object_get(result, "interfaces");
	size_t i;

	json_array_foreach(interfaces, i, item) {
		const char *name = json_text_string(item, "name") ?: "";

		if (is_inside(item) && strcmp(name, call->environment.interface) != 0 &&
		    strcmp(name, "lo") != 0)
			return error_set(err, EINVAL,
			                 "it has a second link, '%.32s', which no rule would hold",
			                 name);
	}
	json_array_foreach(json_object_get(result, "ips"), i, item) {
		const char *address = json_text_string(item, "address");
		const char *gateway = json_text_string(item, "gateway");

		if (!address || i >= ADDRESSES_MAX)
			return error_set(err, EINVAL,
			                 "prevResult's 'ips' is not a list of up to %d addresses",
			                 ADDRESSES_MAX);
		strings_add(addresses, xstrdup(address));
		if (gateway && *gateway)
			strings_add(gateways, xstrdup(gateway));
	}
	return 0;
}

bool cni_call_valid_ids(const struct cni_call *call, struct strings *out)
{
	/* The second is how the specification 1.1.0 spelled it. Go's empty list is null. */
	const json_t *list = json_object_get(call->input, "cni.dev/valid-attachments")
	                             ?: json_object_get(call->input, "cni.dev/attachments");
	const json_t *item;
	size_t i;

	json_array_foreach(list, i, item) {
		const char *id = json_text_string(item, "containerID");

		if (!id)
			return false;
		strings_add(out, xstrdup(id));
	}
	return json_is_array(list) || json_is_null(list);
}

void cni_call_free(struct cni_call *call)
{
	json_decref(TAKE_PTR(call->input));
	free(TAKE_PTR(call->previous_result));
	message_free(TAKE_PTR(call->pod));
}
