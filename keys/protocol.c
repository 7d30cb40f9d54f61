/* SPDX-License-Identifier: Apache-2.0 */
#include "keys/protocol.h"

#include <ctype.h>

#include "attestation/platform.h"
#include "base/alloc.h"
#include "base/text.h"

#define PROBLEM_TYPES "https://github.com/confidential-containers/kbs/errors/"
#define GPU_TEE "nvidia"
#define GPU_REPORTS "device_evidence_list"
#define GPU_TOKEN "token" /* our addition: the guest has had those reports verified by NVIDIA */

char *kbs_write_problem(const char *type, const char *detail)
{
	json_auto_t *problem = json_pack("{ss+ so}", "type", PROBLEM_TYPES, type, "detail",
	                                 json_string(detail) ?: json_string(""));

	return member_canonical(problem);
}

int kbs_check_resource_name(const char *name, struct error *err)
{
	bool sound = strlen(name) <= KBS_RESOURCE_NAME_MAX, starts_part = true;
	unsigned int parts = 0;

	for (const unsigned char *at = (const unsigned char *)name; sound && *at; at++) {
		sound = isalnum(*at) || strchr(starts_part ? "-_" : "-_./", *at);
		parts += starts_part;
		starts_part = *at == '/';
	}
	if (sound && parts == 3 && !starts_part)
		return 0;
	return error_set(err, EINVAL,
	                 "'%.80s' is not REPOSITORY/TYPE/TAG, each of letters, digits and -_. with "
	                 "no dot first, %d bytes in all",
	                 name, KBS_RESOURCE_NAME_MAX);
}

char *kbs_write_request(Attest__Platform platform)
{
	json_auto_t *request = json_pack("{ss ss s{s[s]}}", "version", KBS_VERSION, "tee",
	                                 attestation_platform_name(platform), "extra-params",
	                                 "supported-hash-algorithms", "sha384");

	return member_canonical(request);
}

int kbs_read_request(const char *text, size_t size, Attest__Platform *platform, struct error *err)
{
	json_auto_t *request = member_parse_object(text, size, err);

	if (!request)
		return -EBADMSG;
	if (strcmp(json_member_text(request, "version"), KBS_VERSION) != 0)
		return error_set(err, EPROTO, "the protocol's version is not " KBS_VERSION);
	*platform = attestation_platform_named(json_member_text(request, "tee"));
	return *platform ? 0 : error_set(err, EPROTO, "the tee is not snp, tdx or nitro");
}

static json_t *runtime_data(const struct kbs_binding *binding)
{
	json_t *key = jwk_write(binding->key);

	json_object_set_new(key, "alg", json_string(jwk_algorithm(binding->key)));
	return json_pack("{ss so}", "nonce", binding->nonce, "tee-pubkey", key);
}

char *kbs_bind(const struct kbs_binding *binding, uint8_t digest[SHA384_DIGEST_LENGTH])
{
	json_auto_t *data = runtime_data(binding);
	char *text;

	if (binding->additional &&
	    json_object_set_new(data, "additional-evidence", json_string(binding->additional)) < 0)
		abort();
	text = member_canonical(data);
	if (!SHA384((uint8_t *)text, strlen(text), digest))
		abort();
	return text;
}

char *kbs_write_additional(const char *printed, size_t size, struct error *err)
{
	json_auto_t *parsed = member_parse_object(printed, size, NULL), *additional = NULL;

	if (json_object_get(parsed, GPU_REPORTS))
		additional = json_pack("{sO}", GPU_TEE, parsed);
	else if (size && !memchr(printed, 0, size))
		additional = json_pack("{s{ss%}}", GPU_TEE, GPU_TOKEN, printed, size);
	if (!additional)
		error_format(err, 0, "the GPU's evidence is empty, or is not text");
	return additional ? member_canonical(additional) : NULL;
}

char *kbs_write_attestation(const struct kbs_binding *binding, const Attest__Evidence *evidence,
                            const char *init_data, struct error *err)
{
	json_t *primary = key_evidence_write(evidence, err);
	json_auto_t *message = NULL;

	if (!primary)
		return NULL;
	message =
		json_pack("{so s{so ss}}", "runtime-data", runtime_data(binding), "tee-evidence",
	                  "primary_evidence", primary, "additional_evidence", binding->additional);
	if (init_data &&
	    json_object_set_new(message, "init-data",
	                        json_pack("{ss ss}", "format", "toml", "body", init_data)) < 0) {
		error_format(err, 0, "the init-data is not UTF-8");
		return NULL;
	}
	return member_canonical(message);
}

static int read_key(const json_t *jwk, struct kbs_attestation *out, struct error *err)
{
	out->key = jwk_read(jwk, err);
	if (!out->key)
		return -EBADMSG;
	if (strcmp(json_member_text(jwk, "alg"), jwk_algorithm(out->key)) != 0)
		return error_set(err, EBADMSG, "the key's alg is not %s", jwk_algorithm(out->key));
	return 0;
}

/* The evidence of other devices is bound like all of it, and counts for nothing. */
static int read_additional(const json_t *value, struct kbs_attestation *out, struct error *err)
{
	_cleanup_buffer_ struct buffer token = {};
	json_auto_t *devices = NULL;
	const json_t *gpus;

	if (!json_is_string(value))
		return error_set(err, EBADMSG, "additional_evidence is not a string");
	out->additional = xstrdup(json_string_value(value));
	if (!*out->additional)
		return 0;
	devices = member_parse_object(out->additional, strlen(out->additional), err);
	if (!devices)
		return error_wrap(err, EBADMSG, "additional_evidence");
	gpus = json_object_get(devices, GPU_TEE);
	out->gpu_reports = json_incref(json_object_get(gpus, GPU_REPORTS));
	buffer_printf(&token, "%s", json_member_text(gpus, GPU_TOKEN));
	out->evidence->gpu_token = key_bytes_take(&token);
	return 0;
}

static int read_init_data(const json_t *value, struct kbs_attestation *out, struct error *err)
{
	if (!value || json_is_null(value))
		return 0;
	if (!json_is_string(json_object_get(value, "body")))
		return error_set(err, EBADMSG, "init-data has no body");
	if (out->evidence->platform == ATTEST__PLATFORM__PLATFORM_NITRO)
		return error_set(err, EBADMSG, "a Nitro document binds no init-data");
	out->init_data = xstrdup(json_member_text(value, "body"));
	return 0;
}

int kbs_read_attestation(const char *text, size_t size, Attest__Platform platform,
                         struct kbs_attestation *out, struct error *err)
{
	json_auto_t *message = member_parse_object(text, size, err);
	const json_t *runtime = json_object_get(message, "runtime-data");
	const json_t *evidence = json_object_get(message, "tee-evidence");
	int r = message ? 0 : -EBADMSG;

	*out = (struct kbs_attestation){ .nonce = xstrdup(json_member_text(runtime, "nonce")),
		                         .evidence = key_evidence_new(platform) };
	r = r ?: read_key(json_object_get(runtime, "tee-pubkey"), out, err);
	r = r
	            ?: key_evidence_read(json_object_get(evidence, "primary_evidence"),
	                                 out->evidence, err);
	r = r ?: read_additional(json_object_get(evidence, "additional_evidence"), out, err);
	return r ?: read_init_data(json_object_get(message, "init-data"), out, err);
}

char *kbs_write_gpu_request(const struct kbs_attestation *attestation,
                            const uint8_t nonce[KBS_GPU_NONCE_SIZE])
{
	json_auto_t *list = json_array(), *request = NULL;
	char hex[2 * KBS_GPU_NONCE_SIZE + 1];
	const char *architecture = NULL;
	const json_t *device;
	size_t i;

	json_array_foreach(attestation->gpu_reports, i, device) {
		/* NVLink switches have an endpoint of their own. */
		if (!strcmp(json_member_text(device, "arch"), "LS10"))
			continue;
		architecture = json_member_text(device, "arch");
		json_array_append_new(
			list, json_pack("{ss ss}", "evidence", json_member_text(device, "evidence"),
		                        "certificate", json_member_text(device, "certificate")));
	}
	if (!architecture)
		return NULL;
	text_hex(hex, nonce, KBS_GPU_NONCE_SIZE);
	request = json_pack("{ss ss sO ss}", "nonce", hex, "arch", architecture, "evidence_list",
	                    list, "claims_version", "3.0");
	return member_canonical(request);
}

void kbs_attestation_free(struct kbs_attestation *attestation)
{
	free(attestation->nonce);
	EVP_PKEY_free(attestation->key);
	free(attestation->additional);
	free(attestation->init_data);
	json_decref(attestation->gpu_reports);
	attest__evidence__free_unpacked(attestation->evidence, NULL);
	*attestation = (struct kbs_attestation){};
}
