/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/keys/client/exchange.h"

#include <openssl/ec.h>

#include "base/alloc.h"
#include "keys/jwe.h"
#include "keys/protocol.h"

/* The object that a success holds, or NULL. */
static json_t *call(struct key_exchange *exchange, const char *path, const char *body,
                    struct error *err)
{
	_cleanup_buffer_ struct buffer reply = {};
	int status = https_call(&exchange->server, path, body, &reply, err);
	json_auto_t *answer = NULL;

	if (status < 0)
		return NULL;
	answer = member_parse_object(reply.data, reply.size, NULL);
	if (status == KBS_OK && answer)
		return TAKE_PTR(answer);
	error_format(err, 0, "the key broker answers %s with %d: %.1000s", path, status,
	             answer ? json_member_text(answer, "detail") : "no JSON");
	return NULL;
}

static char *gather_additional(const struct key_exchange *exchange,
                               const struct kbs_binding *binding, struct error *err)
{
	_cleanup_buffer_ struct buffer printed = {};
	uint8_t nonce[SHA384_DIGEST_LENGTH];

	if (!exchange->gpu_attester)
		return xstrdup("");
	free(kbs_bind(binding, nonce));
	if (key_attester_run(exchange->gpu_attester,
	                     (ProtobufCBinaryData){ KBS_GPU_NONCE_SIZE, nonce }, &printed, err) < 0)
		return NULL;
	return kbs_write_additional(printed.data, printed.size, err);
}

static char *answer_challenge(struct key_exchange *exchange, const json_t *challenge,
                              struct error *err)
{
	const char *hash = json_member_text(json_object_get(challenge, "extra-params"),
	                                    "selected-hash-algorithm");
	struct kbs_binding binding = { json_member_text(challenge, "nonce"), exchange->key, NULL };
	_cleanup_free_ char *additional = NULL;
	uint8_t nonce[SHA384_DIGEST_LENGTH];
	Attest__Evidence *evidence;
	char *attestation;

	if (!*binding.nonce || (*hash && strcasecmp(hash, "sha384") != 0)) {
		error_format(err, 0,
		             "the challenge has no nonce, or wants a hash other than sha384");
		return NULL;
	}
	binding.additional = additional = gather_additional(exchange, &binding, err);
	if (!additional)
		return NULL;
	free(kbs_bind(&binding, nonce));
	evidence = key_attester_collect(&exchange->attester,
	                                (ProtobufCBinaryData){ sizeof(nonce), nonce }, err);
	if (!evidence)
		return NULL;
	attestation = kbs_write_attestation(&binding, evidence, exchange->init_data, err);
	attest__evidence__free_unpacked(evidence, NULL);
	return attestation;
}

int key_exchange_attest(struct key_exchange *exchange, struct error *err)
{
	_cleanup_free_ char *request = NULL, *attestation = NULL;
	json_auto_t *challenge = NULL, *accepted = NULL;
	int r = key_attester_detect(&exchange->attester, err);

	if (r < 0)
		return r;
	exchange->key = EVP_EC_gen("P-256");
	if (!exchange->key)
		return error_set(err, EIO, "cannot make a key");
	request = kbs_write_request(exchange->attester.platform);
	challenge = call(exchange, KBS_AUTH_PATH, request, err);
	if (challenge)
		attestation = answer_challenge(exchange, challenge, err);
	if (attestation)
		accepted = call(exchange, KBS_ATTEST_PATH, attestation, err);
	return accepted ? 0 : -EACCES;
}

int key_exchange_get(struct key_exchange *exchange, const char *resource, struct guarded *secret,
                     struct error *err)
{
	_cleanup_free_ char *path = xasprintf(KBS_RESOURCE_PATH "%s", resource);
	json_auto_t *jwe = call(exchange, path, NULL, err);

	if (!jwe)
		return -EACCES;
	if (jwe_decrypt(exchange->key, jwe, secret, err) < 0)
		return error_wrap(err, EBADMSG, "cannot decrypt %s", resource);
	return 0;
}

void key_exchange_close(struct key_exchange *exchange)
{
	https_close(&exchange->server);
	EVP_PKEY_free(exchange->key);
}
