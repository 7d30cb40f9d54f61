/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/keys/desk.h"

#include <poll.h>

#include "agent/attest/judging.h"
#include "agent/confine/confine.h"
#include "agent/keys/examine.h"
#include "attestation/platform.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/message.h"
#include "base/text.h"
#include "keys/jwe.h"
#include "keys/protocol.h"

#define CHILD_PATIENCE_MS 30000

/* Takes `body`. */
static Keys__Answer *answer_of(enum kbs_status status, char *body, const char *cookie)
{
	Keys__Answer *answer = xcalloc(1, sizeof(*answer));

	keys__answer__init(answer);
	answer->status = status;
	answer->body = body;
	answer->cookie = xstrdup(cookie);
	return answer;
}

static Keys__Answer *problem(enum kbs_status status, const char *type, const char *detail)
{
	return answer_of(status, kbs_write_problem(type, detail), "");
}

/* The caller hears which check failed. What was expected of it stays in the log. */
static Keys__Answer *refuse(struct key_desk *desk, const struct key_resource *resource,
                            Corpoclaw__Attestation *record, enum kbs_status status,
                            const char *type)
{
	bool judged = *record->root || status == KBS_UNAVAILABLE;
	_cleanup_free_ char *detail =
		xasprintf("%s: %s", record->decision->reason,
	                  judged ? "the key broker's log says more" : record->decision->rule);

	key_journal_write(desk, resource, record);
	return problem(status, type, detail);
}

static Keys__Answer *refuse_unjudged(struct key_desk *desk, const Keys__Call *call,
                                     enum kbs_status status, const char *type, const char *reason,
                                     const char *detail)
{
	bool is_named = kbs_check_resource_name(call->resource, NULL) == 0;
	_cleanup_free_ char *shown = text_escaped(detail);
	_cleanup_message_ Corpoclaw__Attestation *record =
		key_refusal(is_named ? call->resource : NULL, reason, shown);

	return refuse(desk, key_config_find(desk->config, call->resource), record, status, type);
}

static void *ask_child(int input, judging_work *work, const void *context,
                       const ProtobufCMessageDescriptor *type, struct error *err)
{
	struct judging child;
	void *result = NULL;

	if (judging_start(&child, HELPER_FIRST_ID + getpid(), input, work, context, err) < 0)
		return NULL;
	poll(&(struct pollfd){ .fd = child.ended, .events = POLLIN }, 1, CHILD_PATIENCE_MS);
	judging_finish(&child, type, &result, err);
	return result;
}

static const ProtobufCMessage *examine_in_child(const void *examination)
{
	return &key_examine(examination)->base;
}

static Keys__Finding *examine_once(struct key_examination examination, struct error *err)
{
	_cleanup_message_ Keys__Finding *finding = NULL;

	examination.time = time(NULL);
	finding = ask_child(-1, examine_in_child, &examination, &keys__finding__descriptor, err);
	if (finding && (!finding->record || !finding->record->decision)) {
		error_format(err, 0, "the judge of the evidence gave no verdict");
		return NULL;
	}
	return TAKE_PTR(finding);
}

static Keys__Finding *examine_for(const struct key_config *config,
                                  const struct key_session *session,
                                  const struct key_resource *resource, struct error *err)
{
	struct key_examination examination = {
		.config = config,
		.challenge = &session->challenge,
		.attestation = { session->attestation.size, (uint8_t *)session->attestation.data },
		.resource = resource,
	};
	_cleanup_message_ Keys__Finding *finding = examine_once(examination, err);
	_cleanup_free_ char *token = NULL;

	if (!finding || !*finding->gpu_request || !config->gpu_verifier.count)
		return TAKE_PTR(finding);
	examination.gpu_token = token = key_verifier_ask(config, finding->gpu_request, err);
	return token ? examine_once(examination, err) : NULL;
}

struct parcel {
	int file;
	const char *jwk;
};

/* The only process that ever holds the secret, and it sees no evidence. */
static const ProtobufCMessage *encrypt_in_child(const void *context)
{
	const struct parcel *parcel = context;
	json_auto_t *jwk = member_parse_object(parcel->jwk, strlen(parcel->jwk), NULL), *jwe = NULL;
	_cleanup_(guarded_free) struct guarded secret = {};
	EVP_PKEY *key = jwk_read(jwk, NULL);
	size_t size = 0;
	ssize_t got = -1;

	secret = guarded_alloc(KBS_RESOURCE_MAX + 1);
	while (key && (got = read(parcel->file, secret.data + size, secret.size - size)) > 0)
		size += got;
	if (!got && size && size <= KBS_RESOURCE_MAX)
		jwe = jwe_encrypt(key, secret.data, size);
	EVP_PKEY_free(key);
	return jwe ? &answer_of(KBS_OK, member_canonical(jwe), "")->base : NULL;
}

static Keys__Answer *encrypt_resource(const struct key_resource *resource, const char *jwk,
                                      struct error *err)
{
	_cleanup_close_ int file = key_config_open_secret(resource->file, err);
	Keys__Answer *answer;

	if (file < 0)
		return NULL;
	answer = ask_child(file, encrypt_in_child, &(struct parcel){ file, jwk },
	                   &keys__answer__descriptor, NULL);
	if (!answer)
		error_format(err, 0, "cannot encrypt %s", resource->file);
	return answer;
}

static Keys__Answer *answer_auth(struct key_desk *desk, const Keys__Call *call, uint64_t now)
{
	const struct key_challenge *challenge;

	if (!*attestation_platform_name(call->platform))
		return refuse_unjudged(desk, call, KBS_UNAUTHORIZED, "AttestationError",
		                       "malformed", "it names no platform");
	challenge = key_sessions_challenge(&desk->table, call->platform,
	                                   now + desk->config->challenge_ms * NS_PER_MS);
	return answer_of(KBS_OK,
	                 xasprintf("{\"nonce\":\"%s\",\"extra-params\":{}}", challenge->nonce),
	                 challenge->cookie);
}

/* A session only says that the evidence is fresh. Each resource has it judged again. */
static Keys__Answer *answer_attest(struct key_desk *desk, const Keys__Call *call, uint64_t now)
{
	_cleanup_message_ Keys__Finding *finding = NULL;
	const struct key_session *session;
	struct key_challenge challenge;
	struct error err;

	if (!key_sessions_take_challenge(&desk->table, call->cookie, now, &challenge))
		return refuse_unjudged(desk, call, KBS_UNAUTHORIZED, "AttestationError", "nonce",
		                       "the challenge is unknown, used or expired");
	finding = examine_once((struct key_examination){ .config = desk->config,
	                                                 .challenge = &challenge,
	                                                 .attestation = call->body },
	                       &err);
	if (!finding)
		return refuse_unjudged(desk, call, KBS_UNAVAILABLE, "AttestationError", "failure",
		                       err.message);
	if (!finding->is_fresh)
		return refuse(desk, NULL, finding->record, KBS_UNAUTHORIZED, "AttestationError");
	session = key_sessions_admit(&desk->table, &challenge, call->body, now,
	                             desk->config->session_ms);
	return answer_of(KBS_OK, xasprintf("{\"token\":\"%s\"}", session->token), challenge.cookie);
}

static Keys__Answer *answer_resource(struct key_desk *desk, const Keys__Call *call, uint64_t now)
{
	const struct key_session *session =
		key_sessions_find(&desk->table, call->cookie, call->token, now);
	const struct key_resource *resource = key_config_find(desk->config, call->resource);
	_cleanup_message_ Keys__Finding *finding = NULL;
	_cleanup_message_ Keys__Answer *answer = NULL;
	struct error err;

	if (!session)
		return refuse_unjudged(desk, call, KBS_UNAUTHORIZED, "TokenNotFound", "session",
		                       "the caller has not attested, or its session is over");
	if (!resource)
		return refuse_unjudged(desk, call, KBS_NOT_FOUND, "InvalidRequestPath", "resource",
		                       "there is no such resource");
	finding = examine_for(desk->config, session, resource, &err);
	if (finding && finding->record->decision->verdict != CORPOCLAW__VERDICT__VERDICT_ALLOW)
		return refuse(desk, resource, finding->record, KBS_FORBIDDEN, "PolicyDeny");
	if (finding)
		answer = encrypt_resource(resource, finding->key, &err);
	if (!answer)
		return refuse_unjudged(desk, call, KBS_UNAVAILABLE, "PluginInternalError",
		                       "failure", err.message);
	if (key_journal_write(desk, resource, finding->record) < 0)
		return problem(KBS_UNAVAILABLE, "PluginInternalError",
		               "log: the release cannot be logged, so there is none");
	return TAKE_PTR(answer);
}

Keys__Answer *key_desk_answer(struct key_desk *desk, const Keys__Call *call)
{
	uint64_t now = clock_ns(CLOCK_BOOTTIME);

	if (!key_sessions_may_call(&desk->table, call->peer, desk->config->requests_per_minute,
	                           now)) {
		desk->turned_away++;
		return problem(KBS_TOO_MANY, "TooManyRequests", "rate: call again later");
	}
	if (*call->problem)
		return refuse_unjudged(desk, call, KBS_UNAUTHORIZED, "AttestationError",
		                       "malformed", call->problem);
	if (call->step == KEYS__STEP__STEP_AUTH)
		return answer_auth(desk, call, now);
	if (call->step == KEYS__STEP__STEP_ATTEST)
		return answer_attest(desk, call, now);
	return answer_resource(desk, call, now);
}
