/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/keys/sessions.h"

#include <inttypes.h>
#include <openssl/hmac.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "evidence/base64.h"
#include "evidence/hash.h"

#define MINUTE_NS (60 * NS_PER_SECOND)

static struct hash random_bytes(void)
{
	struct hash random;

	arc4random_buf(&random, sizeof(random));
	return random;
}

static bool is_same_secret(const char *ours, const char *theirs)
{
	return ours && *ours && strlen(ours) == strlen(theirs) &&
	       !CRYPTO_memcmp(ours, theirs, strlen(ours));
}

const struct key_challenge *key_sessions_challenge(struct key_sessions *table,
                                                   Attest__Platform platform, uint64_t expires_ns)
{
	struct key_challenge *made =
		&table->challenges[table->challenge_count++ % KEY_CHALLENGES_MAX];
	struct hash cookie = random_bytes(), nonce = random_bytes();

	*made = (struct key_challenge){ .platform = platform, .expires_ns = expires_ns };
	text_hex(made->cookie, cookie.bytes, sizeof(made->cookie) / 2);
	EVP_EncodeBlock((uint8_t *)made->nonce, nonce.bytes, HASH_SIZE);
	return made;
}

bool key_sessions_take_challenge(struct key_sessions *table, const char *cookie, uint64_t now_ns,
                                 struct key_challenge *out)
{
	for (size_t i = 0; i < KEY_CHALLENGES_MAX; i++) {
		if (is_same_secret(table->challenges[i].cookie, cookie)) {
			*out = table->challenges[i];
			table->challenges[i] = (struct key_challenge){};
			return now_ns < out->expires_ns;
		}
	}
	return false;
}

/* Clients read when it expires. It is known again by its text, so its key is not kept. */
static char *make_token(uint64_t lifetime_ms)
{
	static const char header[] = "{\"alg\":\"HS256\",\"typ\":\"JWT\"}";
	uint64_t now = clock_ns(CLOCK_REALTIME) / NS_PER_SECOND;
	_cleanup_free_ char *claims =
		xasprintf("{\"iss\":\"corpoclaw\",\"iat\":%" PRIu64 ",\"exp\":%" PRIu64 "}", now,
	                  now + lifetime_ms / 1000);
	struct hash key = random_bytes(), signature;
	struct buffer token = {};

	base64url_encode(&token, header, strlen(header));
	buffer_printf(&token, ".");
	base64url_encode(&token, claims, strlen(claims));
	if (!HMAC(EVP_sha256(), key.bytes, HASH_SIZE, (uint8_t *)token.data, token.size,
	          signature.bytes, NULL))
		abort();
	buffer_printf(&token, ".");
	base64url_encode(&token, signature.bytes, HASH_SIZE);
	return buffer_take(&token);
}

static void session_clear(struct key_session *session)
{
	free(session->token);
	buffer_free(&session->attestation);
	*session = (struct key_session){};
}

const struct key_session *key_sessions_admit(struct key_sessions *table,
                                             const struct key_challenge *challenge,
                                             ProtobufCBinaryData attestation, uint64_t now_ns,
                                             uint64_t lifetime_ms)
{
	struct key_session *made = &table->sessions[table->session_count++ % KEY_SESSIONS_MAX];

	session_clear(made);
	made->challenge = *challenge;
	made->challenge.expires_ns = now_ns + lifetime_ms * NS_PER_MS;
	made->token = make_token(lifetime_ms);
	buffer_append(&made->attestation, attestation.data, attestation.len);
	return made;
}

const struct key_session *key_sessions_find(const struct key_sessions *table, const char *cookie,
                                            const char *token, uint64_t now_ns)
{
	for (size_t i = 0; i < KEY_SESSIONS_MAX; i++) {
		const struct key_session *session = &table->sessions[i];

		if (now_ns < session->challenge.expires_ns &&
		    (*token ? is_same_secret(session->token, token)
		            : is_same_secret(session->challenge.cookie, cookie)))
			return session;
	}
	return NULL;
}

bool key_sessions_may_call(struct key_sessions *table, ProtobufCBinaryData peer,
                           uint64_t per_minute, uint64_t now_ns)
{
	struct hash hash = hash_of_bytes(peer.data ?: (const uint8_t *)"", peer.len);
	uint64_t *own = &table->paid_until_ns[(hash.bytes[0] << 8 | hash.bytes[1]) % KEY_PEERS];
	uint64_t price = MINUTE_NS / per_minute, own_next = MAX(*own, now_ns) + price;
	uint64_t all_next = MAX(table->all_paid_until_ns, now_ns) + price / KEY_BUSY_PEERS;

	if (MAX(own_next, all_next) > now_ns + MINUTE_NS)
		return false;
	*own = own_next;
	table->all_paid_until_ns = all_next;
	return true;
}

void key_sessions_clear(struct key_sessions *table)
{
	for (size_t i = 0; i < KEY_SESSIONS_MAX; i++)
		session_clear(&table->sessions[i]);
}
