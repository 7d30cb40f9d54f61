/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A pod under a `confidential` policy. Confidential Containers attests its guest and pulls its
 * images inside; what is refused here would give the host a way in, or give the pod a plain
 * machine.
 */
#include <fnmatch.h>

#include "agent/attest/judging.h"
#include "agent/kata/audit.h"
#include "agent/kata/init_data.h"
#include "agent/pod/pod.h"
#include "agent/tenant/select.h"
#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"

/* containerd drops any other annotation without a word, and Kata then starts an open guest. */
static bool passes_init_data(const struct handler *handler)
{
	const json_t *pattern;
	size_t i;

	json_array_foreach(json_object_get(handler->settings, "PodAnnotations"), i, pattern) {
		if (!fnmatch(json_string_value(pattern) ?: "", INIT_DATA_ANNOTATION, 0))
			return true;
	}
	return false;
}

static int check_class(struct supervisor *supervisor, const struct handler *handler,
                       struct error *err)
{
	_cleanup_(kata_settings_free) struct kata_settings settings = {};
	json_auto_t *findings = json_array();
	const json_t *first;
	int r;

	if (!handler)
		return error_set(err, EOPNOTSUPP, "the runtime cannot be asked what it is: %s",
		                 supervisor->pod->unasked.message);
	if (handler->kind != HANDLER_KATA_CONFIDENTIAL)
		return error_set(err, EOPNOTSUPP,
		                 "the runtime '%s' is not; give the pod a runtimeClassName such as "
		                 "kata-qemu-snp or kata-qemu-tdx",
		                 handler->name);
	if (supervisor->pod->has_sensor)
		return error_set(err, EPERM,
		                 "a sensor would tell the host what runs in it; take '%s' out of "
		                 "`pods.sensor_classes`",
		                 handler->name);
	if (!*handler->config_path)
		return error_set(err, EOPNOTSUPP,
		                 "containerd names no file of Kata's for the runtime '%s'; set its "
		                 "options.ConfigPath",
		                 handler->name);
	if (!passes_init_data(handler))
		return error_set(err, EOPNOTSUPP,
		                 "containerd would keep the init data from the runtime '%s'; "
		                 "add " INIT_DATA_ANNOTATION " to its pod_annotations",
		                 handler->name);
	r = kata_settings_load(handler->config_path, &settings, err);
	if (r < 0)
		return r;
	kata_check_confidential(&settings, supervisor->policy->confidential->platform,
	                        handler->snapshotter, findings);
	supervisor->pod->host_pulls_images = !kata_snapshotter_skips_pull(handler->snapshotter);
	first = json_array_get(findings, 0);
	if (!first)
		return 0;
	return error_set(err, EOPNOTSUPP, "%s:%d: %s: %s; %s", json_member_text(first, "file"),
	                 (int)json_integer_value(json_object_get(first, "line")),
	                 json_member_text(first, "check"), json_member_text(first, "detail"),
	                 json_member_text(first, "fix"));
}

/* Each list of that name has to have it, and there has to be one. */
static bool is_pinned(const Attest__Reference *reference, const struct init_data_digest *digest)
{
	bool pinned = false;

	for (size_t i = 0; i < reference->n_measurements; i++) {
		const Attest__Measurement *list = reference->measurements[i];

		if (strcmp(list->name, digest->field) != 0)
			continue;
		pinned = false;
		for (size_t j = 0; j < list->n_values; j++)
			pinned |= list->values[j].len == digest->size &&
			          !memcmp(list->values[j].data, digest->bytes, digest->size);
		if (!pinned)
			break;
	}
	return pinned;
}

static int check_init_data(const struct supervisor *supervisor, struct error *err)
{
	static const char name[] = "the pod's init data";
	const Attest__Reference *reference = supervisor->policy->confidential;
	const Corpoclaw__PodFacts *facts = supervisor->pod->attachment->pod;
	const char *annotation =
		labels_find(facts->annotations, facts->n_annotations, INIT_DATA_ANNOTATION);
	_cleanup_buffer_ struct buffer text = {};
	struct init_data_digest digest;
	int r;

	if (!annotation)
		return error_set(err, EPERM,
		                 "the pod has no annotation " INIT_DATA_ANNOTATION
		                 ", so its guest would obey the host and never be attested");
	r = init_data_unpack(annotation, &text, err);
	if (r < 0)
		return error_wrap(err, r, "%s", name);
	r = init_data_digest(name, &text, reference->platform, &digest, err);
	if (!r && !is_pinned(reference, &digest))
		return error_set(err, EPERM,
		                 "%s has the digest %s, which the policy does not list as `%s`",
		                 name, digest.hex, digest.field);
	return r ?: init_data_check(name, &text, err);
}

static const ProtobufCMessage *judge_init_data(const void *supervisor)
{
	static Attest__Verdict verdict = ATTEST__VERDICT__INIT;
	static struct error why;

	verdict.accepted = check_init_data(supervisor, &why) == 0;
	verdict.detail = why.message;
	return &verdict.base;
}

/* Whoever wrote the pod wrote that gzip stream and its TOML, so root reads neither. */
static int check_init_data_apart(const struct supervisor *supervisor, struct error *err)
{
	_cleanup_message_ Attest__Verdict *verdict = NULL;
	int r = judging_await(judge_init_data, supervisor, &verdict, err);

	return r < 0 || verdict->accepted ? r : error_set(err, EPERM, "%s", verdict->detail);
}

int pod_check_confidential(struct supervisor *supervisor, const struct handler *handler,
                           struct error *err)
{
	int r;

	if (!supervisor->policy->confidential)
		return 0;
	r = check_class(supervisor, handler, err) ?: check_init_data_apart(supervisor, err);
	return r < 0 ? error_wrap(err, r, "the policy wants a confidential guest") : 0;
}

/* What the kubelet and containerd give each container, and volumes that come from the cluster. */
static bool is_from_the_cluster(const json_t *mount)
{
	static const char *const usual[] = { "/etc/hosts", "/etc/hostname", "/etc/resolv.conf",
		                             "/dev/shm", "/dev/termination-log" };
	static const char *const volumes[] = { "empty-dir", "configmap", "secret", "projected",
		                               "downward-api" };
	const char *source = json_member_text(mount, "source");

	for (size_t i = 0; i < ARRAY_SIZE(usual); i++)
		if (!strcmp(json_member_text(mount, "destination"), usual[i]))
			return true;
	for (size_t i = 0; i < ARRAY_SIZE(volumes); i++) {
		_cleanup_free_ char *folder = xasprintf("/volumes/kubernetes.io~%s/", volumes[i]);

		if (strstr(source, folder) && !strstr(source, "/.."))
			return true;
	}
	return false;
}

int pod_check_confidential_mounts(const struct supervisor *supervisor,
                                  const struct container_spec *spec, struct error *err)
{
	const json_t *mounts = json_object_get(spec->json, "mounts");

	for (size_t i = 0; supervisor->policy->confidential && i < json_array_size(mounts); i++) {
		const json_t *mount = json_array_get(mounts, i);
		const char *target = json_member_text(mount, "destination");
		_cleanup_buffer_ struct buffer shown = {};

		if (!container_mount_is_bind(mount) || is_from_the_cluster(mount))
			continue;
		text_escape(&shown, target, strnlen(target, 256));
		return error_set(
			err, EPERM,
			"the policy wants a confidential guest, and the volume at %s is the "
			"host's; put those files in an encrypted image, or fetch them inside",
			shown.data);
	}
	return 0;
}
