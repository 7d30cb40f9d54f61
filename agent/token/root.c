/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/token/root.h"

#include "agent/broker/broker.h"
#include "agent/broker/envelope.h"
#include "agent/enclave/link.h"
#include "agent/sandbox/credentials.h"
#include "agent/sandbox/supervisor.h"
#include "agent/token/caveat.h"
#include "agent/token/rights.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

/* A time limit counts from the command's start, and an image or a boot comes before that. */
#define START_ALLOWANCE_MS 300000
#define REVOKED_MAX 4096

static uint64_t lifetime_ms(const struct supervisor *supervisor, const Corpoclaw__TokenTerms *terms)
{
	if (supervisor->policy->limits.time_ms)
		return supervisor->policy->limits.time_ms + START_ALLOWANCE_MS;
	return terms && terms->lifetime_ms ? terms->lifetime_ms : TOKEN_LIFETIME_DEFAULT_MS;
}

int token_issue_root(struct supervisor *supervisor, char **out, struct error *err)
{
	const Corpoclaw__TokenTerms *terms = supervisor->assignment->assign->tokens;
	_cleanup_(strings_free) struct strings caveats = {};

	strings_add(&caveats, xasprintf(CAVEAT_SANDBOX "%s", supervisor->info.sandbox));
	strings_add(&caveats, xasprintf(CAVEAT_TASK "%s", supervisor->info.task));
	strings_add(&caveats, caveat_expiry_after(lifetime_ms(supervisor, terms)));
	for (size_t i = 0; terms && i < terms->n_caveats; i++) {
		const char *reason = caveat_value(terms->caveats[i], CAVEAT_NOTHING);

		strings_add(&caveats, xstrdup(terms->caveats[i]));
		if (reason)
			supervisor_notice(supervisor, "warning: the token allows nothing: %s",
			                  reason);
	}
	if (supervisor->broker->enclave)
		return enclave_mint(supervisor, strings_list(&caveats), out, err);
	*out = token_mint((uint8_t *)supervisor->broker->token_key.data, strings_list(&caveats));
	return 0;
}

void token_log_issue(struct supervisor *supervisor, const struct token *token)
{
	_cleanup_buffer_ struct buffer caveats = {};

	for (const char *const *caveat = token_caveats(token); *caveat; caveat++)
		buffer_printf(&caveats, "%s%s", caveats.size ? "; " : "", *caveat);
	credentials_log(supervisor, "token", "issue", token_id(token), caveats.data,
	                token_expiry(token), NULL);
}

static int revoke_id(struct supervisor *supervisor, const char *id, const char *actor,
                     struct error *err)
{
	if (!token_is_id(id))
		return error_set(err, EINVAL, "a token's id is %d hexadecimal digits",
		                 TOKEN_ID_LENGTH);
	/* The root's always has room, and takes all the others with it. */
	if (token_count_revoked() >= REVOKED_MAX && strcmp(id, supervisor->broker->token_id) != 0)
		return error_set(err, ENOSPC, "%d tokens are revoked already; revoke the root, %s",
		                 REVOKED_MAX, supervisor->broker->token_id);
	token_revoke(id);
	supervisor_order_broker(supervisor, BROKER_ORDER(REVOKE, .revoke = (char *)id), -1);
	credentials_log(supervisor, "token", "revoke", id, "", 0, actor);
	return 0;
}

static char *keep(struct strings *texts, const char *text)
{
	char *shown = text_escaped(text);

	strings_add(texts, shown);
	return shown;
}

/* -EKEYREJECTED if it is not one of this sandbox's. */
static int open_own(struct supervisor *supervisor, const char *text, struct token **out,
                    struct error *err)
{
	const struct broker_link *broker = supervisor->broker;

	if (token_open(text, strlen(text), (const uint8_t *)broker->token_key.data, out, err) < 0)
		return -EKEYREJECTED;
	return broker->enclave ? enclave_verify(supervisor, text, err) : 0;
}

int token_answer(struct supervisor *supervisor, const Corpoclaw__CredentialRequest *request,
                 const char *actor, Corpoclaw__CredentialAnswer *answer, struct strings *texts,
                 struct error *err)
{
	bool verifies = request->type_case == CORPOCLAW__CREDENTIAL_REQUEST__TYPE_VERIFY;
	const char *text = verifies ? request->verify : request->revoke;
	const struct deed deed = { .sandbox = supervisor->info.sandbox,
		                   .task = supervisor->info.task,
		                   .now_ns = clock_ns(CLOCK_REALTIME) };
	_cleanup_(token_freep) struct token *token = NULL;
	int r;

	if (!supervisor->broker)
		return error_set(err, ENOENT, "sandbox %s has no broker, and so no tokens",
		                 deed.sandbox);
	if (request->type_case == CORPOCLAW__CREDENTIAL_REQUEST__TYPE_REVOKE_ID) {
		answer->token_id = request->revoke_id;
		return revoke_id(supervisor, request->revoke_id, actor, err);
	}
	r = open_own(supervisor, text, &token, err);
	if (r == -EKEYREJECTED) {
		answer->objection = keep(texts, err->message);
		return verifies ? 0 : -EACCES;
	}
	if (r < 0)
		return r;
	answer->token_id = keep(texts, token_id(token));
	if (!verifies)
		return revoke_id(supervisor, token_id(token), actor, err);
	answer->objection = keep(texts, token_flaw(token, &deed) ?: "");
	answer->expires_ns = MIN(token_expiry(token), UINT64_MAX / NS_PER_SECOND) * NS_PER_SECOND;
	return 0;
}
