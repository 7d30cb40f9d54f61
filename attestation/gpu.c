/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The answer of NVIDIA's attestation service, a detached EAT bundle:
 * [["JWT", overall], {"GPU-0": claims, ...}]. The overall JWT holds the digest of each other one.
 */
#include "attestation/gpu_jwt.h"
#include "attestation/json.h"
#include "base/alloc.h"
#include "base/text.h"
#include "evidence/hash.h"

#define GPU_NONCE_SIZE 32
#define DEVICES_MAX 16

/* Else a genuine GPU elsewhere, or yesterday's, could answer for this guest's. */
static bool has_nonce(struct hearing *hearing, const json_t *claims)
{
	const ProtobufCBinaryData *own = &hearing->question->gpu_nonce;
	uint8_t nonce[GPU_NONCE_SIZE];

	if (attestation_json_hex(claims, "eat_nonce", nonce, sizeof(nonce)) &&
	    (!own->len || own->len == sizeof(nonce)) &&
	    !memcmp(nonce, own->len ? own->data : hearing->data, sizeof(nonce)))
		return true;
	return REFUSE(hearing, "gpu",
	              "the token is for another nonce than the processor's evidence");
}

static bool is_listed(struct hearing *hearing, const char *name, const char *what,
                      const char *value, char *const *list, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (!strcmp(list[i], value))
			return true;
	return !count ||
	       REFUSE(hearing, "gpu", "%s has the %s '%s', which the reference does not list", name,
	              what, value);
}

static bool is_sound(struct hearing *hearing, const char *name, const json_t *claims)
{
	static const char *const required[] = {
		"x-nvidia-gpu-attestation-report-signature-verified",
		"x-nvidia-gpu-attestation-report-nonce-match",
		"x-nvidia-gpu-driver-rim-signature-verified",
		"x-nvidia-gpu-vbios-rim-signature-verified",
		"secboot",
	};
	const char *key;
	json_t *value;

	for (size_t i = 0; i < ARRAY_SIZE(required); i++)
		if (!json_is_true(json_object_get(claims, required[i])))
			return REFUSE(hearing, "gpu", "'%s' is not true of %s", required[i], name);
	if (strcmp(json_member_text(claims, "measres"), "success") != 0)
		return REFUSE(hearing, "gpu", "the measurements of %s are not NVIDIA's", name);
	/* From version 3 of the claims, each certificate chain has a status of its own. */
	json_object_foreach((json_t *)claims, key, value)
		if (json_object_get(value, "x-nvidia-cert-status") &&
		    (strcmp(json_member_text(value, "x-nvidia-cert-status"), "valid") != 0 ||
		     strcmp(json_member_text(value, "x-nvidia-cert-ocsp-status"), "good") != 0))
			return REFUSE(hearing, "gpu", "'%s' of %s is expired or revoked", key,
			              name);
	if (!strcmp(json_member_text(claims, "dbgstat"), "disabled"))
		return true;
	hearing->verdict->debug = true;
	return hearing->reference->allow_debug ||
	       REFUSE(hearing, "debug", "%s allows debugging, so the host can read its memory",
	              name);
}

/* `seen` collects the devices' ids, so that one GPU does not count twice. */
static bool examine_device(struct hearing *hearing, const char *name, const char *jwt, json_t *seen)
{
	json_auto_t *claims = gpu_jwt_open(hearing, jwt);
	const Attest__GpuReference *terms = hearing->reference->gpu;
	const char *model = json_member_text(claims, "hwmodel");
	const char *driver = json_member_text(claims, "x-nvidia-gpu-driver-version");
	const char *vbios = json_member_text(claims, "x-nvidia-gpu-vbios-version");
	const char *id = json_member_text(claims, "ueid");
	_cleanup_free_ char *line = NULL;

	if (!claims || !has_nonce(hearing, claims))
		return false;
	if (!*id || json_object_get(seen, id))
		return REFUSE(hearing, "gpu", "%s has no id of its own", name);
	json_object_set_new(seen, id, json_true());
	line = xasprintf("%.40s: %.80s, driver %.40s, VBIOS %.40s, id %.80s", name, model, driver,
	                 vbios, id);
	*ARRAY_PUSH(hearing->verdict->gpus, hearing->verdict->n_gpus) = text_escaped(line);
	return is_sound(hearing, name, claims) &&
	       is_listed(hearing, name, "model", model, terms->models, terms->n_models) &&
	       is_listed(hearing, name, "driver", driver, terms->drivers, terms->n_drivers) &&
	       is_listed(hearing, name, "VBIOS", vbios, terms->vbios, terms->n_vbios);
}

/* `entry` is ["DIGEST", ["SHA-256", hex]]. */
static bool has_digest(const json_t *entry, const char *jwt)
{
	const char *hex = json_string_value(json_array_get(json_array_get(entry, 1), 1));
	struct hash digest = hash_of_bytes(jwt, strlen(jwt));

	return hex && !strcasecmp(hex, hash_hex(&digest).text);
}

bool gpu_examine(struct hearing *hearing, const uint8_t *token, size_t size)
{
	json_auto_t *bundle = attestation_json_read(token, size);
	json_auto_t *seen = json_object();
	json_auto_t *overall = NULL;
	const json_t *first = json_array_get(bundle, 0), *digests;
	const char *jwt = json_string_value(json_array_get(first, 1)), *name;
	json_t *devices = json_array_get(bundle, 1), *device;
	size_t count = json_object_size(devices), least = MAX(hearing->reference->gpu->count, 1);

	if (!size)
		return REFUSE(hearing, "gpu",
		              "the reference asks for a GPU, and there is no token");
	if (!jwt || json_array_size(bundle) != 2 || count > DEVICES_MAX ||
	    strcmp(json_string_value(json_array_get(first, 0)) ?: "", "JWT") != 0)
		return REFUSE(hearing, "gpu", "the token is not NVIDIA's answer for up to %d GPUs",
		              DEVICES_MAX);
	overall = gpu_jwt_open(hearing, jwt);
	if (!overall || !has_nonce(hearing, overall))
		return false;
	digests = json_object_get(overall, "submods");
	if (json_object_size(digests) != count)
		return REFUSE(hearing, "gpu",
		              "the token lists other devices than it has claims of");
	json_object_foreach(devices, name, device) {
		jwt = json_string_value(device) ?: "";
		if (!has_digest(json_object_get(digests, name), jwt))
			return REFUSE(hearing, "gpu", "the claims of %.40s are of another token",
			              name);
		if (!examine_device(hearing, name, jwt, seen))
			return false;
	}
	if (!json_is_true(json_object_get(overall, "x-nvidia-overall-att-result")))
		return REFUSE(hearing, "gpu", "NVIDIA's service did not accept the GPUs");
	if (count < least)
		return REFUSE(hearing, "gpu",
		              "the reference asks for %zu GPUs, and the token has %zu", least,
		              count);
	hearing_unchecked(hearing,
	                  "The token does not show that the GPUs are in the guest's machine, "
	                  "only that they answered its nonce.");
	return true;
}
