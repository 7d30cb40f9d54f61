/* SPDX-License-Identifier: Apache-2.0 */
/* The messages of Trustee's KBS protocol, as its code has them, for both sides. */
#pragma once

#include <openssl/sha.h>

#include "keys/evidence_json.h"
#include "keys/jwk.h"

#define KBS_VERSION "0.4.0"
#define KBS_AUTH_PATH "/kbs/v0/auth"
#define KBS_ATTEST_PATH "/kbs/v0/attest"
#define KBS_RESOURCE_PATH "/kbs/v0/resource/"
#define KBS_COOKIE "kbs-session-id"
#define KBS_REQUEST_MAX (1U << 20)
#define KBS_RESOURCE_MAX (1U << 20)
#define KBS_RESOURCE_NAME_MAX 255
#define KBS_GPU_NONCE_SIZE 32

enum kbs_status {
	KBS_OK = 200,
	KBS_UNAUTHORIZED = 401,
	KBS_FORBIDDEN = 403,
	KBS_NOT_FOUND = 404,
	KBS_TOO_MANY = 429,
	KBS_UNAVAILABLE = 503,
};

/* The body of every other status than KBS_OK: RFC 7807. The caller frees it. */
char *kbs_write_problem(const char *type, const char *detail);

/* REPOSITORY/TYPE/TAG */
int kbs_check_resource_name(const char *name, struct error *err);

/* The first step. The caller frees the text. */
char *kbs_write_request(Attest__Platform platform);
int kbs_read_request(const char *text, size_t size, Attest__Platform *platform, struct error *err);

/* What ties a report to one challenge and one key. It borrows all. */
struct kbs_binding {
	const char *nonce;
	EVP_PKEY *key;
	const char
		*additional; /* the devices' evidence, or "". NULL for the devices' own binding */
};

/* Returns the text that `digest` is of, for the caller to free. */
char *kbs_bind(const struct kbs_binding *binding, uint8_t digest[SHA384_DIGEST_LENGTH]);
/* `additional`, from what a GPU's attester has printed. NULL on failure. */
char *kbs_write_additional(const char *printed, size_t size, struct error *err);
/* The third step. `init_data` is TOML, or NULL. NULL on failure. */
char *kbs_write_attestation(const struct kbs_binding *binding, const Attest__Evidence *evidence,
                            const char *init_data, struct error *err);

/* A third step, taken apart. Nothing in it has been judged. */
struct kbs_attestation {
	char *nonce;
	EVP_PKEY *key;
	char *additional;
	char *init_data; /* or NULL */
	Attest__Evidence *evidence;
	json_t *gpu_reports; /* as the GPUs made them, or NULL */
};

int kbs_read_attestation(const char *text, size_t size, Attest__Platform platform,
                         struct kbs_attestation *out, struct error *err);
/* What NVIDIA's service takes to give a token for those reports. NULL if there are none. */
char *kbs_write_gpu_request(const struct kbs_attestation *attestation,
                            const uint8_t nonce[KBS_GPU_NONCE_SIZE]);
void kbs_attestation_free(struct kbs_attestation *attestation);
