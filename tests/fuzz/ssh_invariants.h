/* SPDX-License-Identifier: Apache-2.0 */
/* A signer with one Ed25519 key for git@ one host, and the messages of a client of it. */
#pragma once

#include "agent/broker/ssh/session.h"
#include "policy-compiler/ssh.h"

#define BOUND "publickey-hostbound-v00@openssh.com"
#define SIGNED 14

struct signer_trial {
	struct ssh_key user, host, stranger;
	struct buffer key_file, host_line;
	struct ssh_session session;
	struct ssh_refusal objection, recorded;
	struct buffer reply;
};

static inline struct reader all_of(const struct buffer *buffer)
{
	return reader_of(buffer->data, buffer->size);
}

static inline void put_base64(struct buffer *out, const struct buffer *bytes)
{
	EVP_EncodeBlock(buffer_extend(out, (bytes->size + 2) / 3 * 4), (uint8_t *)bytes->data,
	                (int)bytes->size);
}

static inline void make_key(uint8_t seed, struct ssh_key *out, struct buffer *text)
{
	_cleanup_buffer_ struct buffer blob = {}, inner = {}, file = {};
	uint8_t pair[64] = { seed };
	EVP_PKEY *key = EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, pair, 32);

	EVP_PKEY_get_raw_public_key(key, pair + 32, &(size_t){ 32 });
	EVP_PKEY_free(key);
	ssh_put_text(&blob, "ssh-ed25519");
	ssh_put_string(&blob, pair + 32, 32);
	buffer_append(&inner, "samesame", 8);
	buffer_append(&inner, blob.data, blob.size);
	ssh_put_string(&inner, pair, sizeof(pair));
	buffer_append(&file, "openssh-key-v1", sizeof("openssh-key-v1"));
	ssh_put_text(&file, "none");
	ssh_put_text(&file, "none");
	ssh_put_text(&file, "");
	ssh_put_number(&file, 1);
	ssh_put_string(&file, blob.data, blob.size);
	ssh_put_string(&file, inner.data, inner.size);
	buffer_truncate(text, 0);
	buffer_printf(text, "-----BEGIN OPENSSH %s-----\r\n", "PRIVATE KEY");
	put_base64(text, &file);
	if (ssh_key_read_private(text->data, text->size, out, NULL) < 0)
		abort();
}

static inline void signer_trial_start(struct signer_trial *trial)
{
	make_key(1, &trial->host, &trial->key_file);
	make_key(2, &trial->stranger, &trial->key_file);
	make_key(3, &trial->user, &trial->key_file);
	buffer_printf(&trial->host_line, "ssh-ed25519 ");
	put_base64(&trial->host_line, &trial->host.blob);
}

static inline void signer_trial_reconnect(struct signer_trial *trial)
{
	ssh_session_free(&trial->session);
	trial->session = (struct ssh_session){};
}

static inline void signer_trial_free(struct signer_trial *trial)
{
	ssh_key_free(&trial->user);
	ssh_key_free(&trial->host);
	ssh_key_free(&trial->stranger);
	buffer_free(&trial->key_file);
	buffer_free(&trial->host_line);
	buffer_free(&trial->reply);
	ssh_session_free(&trial->session);
}

static inline const char *trial_key(void *context, _unused_ const Broker__Route *route,
                                    size_t *size)
{
	struct signer_trial *trial = context;

	*size = trial->key_file.size;
	return trial->key_file.data;
}

static inline struct ssh_refusal trial_object(void *context, _unused_ size_t route,
                                              _unused_ const char *user)
{
	return ((struct signer_trial *)context)->objection;
}

static inline void trial_record(void *context, _unused_ const Broker__Route *route,
                                _unused_ const char *fingerprint, _unused_ const char *login,
                                struct ssh_refusal refusal)
{
	((struct signer_trial *)context)->recorded = refusal;
}

/* Returns the reply's type. */
static inline int signer_trial_ask(struct signer_trial *trial, struct reader message)
{
	Terms__Ssh ssh = TERMS__SSH__INIT;
	Terms__Terms terms = TERMS__TERMS__INIT;
	Broker__Route route = BROKER__ROUTE__INIT, *routes = &route;
	Broker__Plan plan = BROKER__PLAN__INIT;
	struct ssh_keeper keeper = { &plan, trial_key, trial_object, trial_record, trial };

	ssh.users = (char *[]){ "git" };
	ssh.host_keys = &trial->host_line.data;
	ssh.n_users = ssh.n_host_keys = plan.n_routes = 1;
	terms.ssh = &ssh;
	route.terms = &terms;
	plan.routes = &routes;
	buffer_truncate(&trial->reply, 0);
	ssh_session_serve(&trial->session, &keeper, message, &trial->reply);
	return *trial->reply.data;
}

/* The server claims `named`, and proves it with `proving`. */
static inline struct buffer binding_of(const struct ssh_key *named, const struct ssh_key *proving,
                                       const char *id, uint8_t forwarding)
{
	_cleanup_buffer_ struct buffer signature = {};
	struct buffer out = {};

	ssh_sign(proving, reader_of("ssh-ed25519", 11), reader_of(id, strlen(id)), &signature);
	buffer_append(&out, "\33", 1);
	ssh_put_text(&out, "session-bind@openssh.com");
	ssh_put_string(&out, named->blob.data, named->blob.size);
	ssh_put_text(&out, id);
	ssh_put_string(&out, signature.data, signature.size);
	buffer_append(&out, &forwarding, 1);
	return out;
}

/* With `host`, in the host-bound form. */
static inline struct buffer login_of(const struct ssh_key *key, const char *id, const char *user,
                                     const struct ssh_key *host)
{
	struct buffer out = {};

	ssh_put_text(&out, id);
	buffer_append(&out, "\62", 1);
	ssh_put_text(&out, user);
	ssh_put_text(&out, "ssh-connection");
	ssh_put_text(&out, host ? BOUND : "publickey");
	buffer_append(&out, "\1", 1);
	ssh_put_text(&out, "ssh-ed25519");
	ssh_put_string(&out, key->blob.data, key->blob.size);
	if (host)
		ssh_put_string(&out, host->blob.data, host->blob.size);
	return out;
}

static inline bool signer_trial_signs(struct signer_trial *trial, struct reader data)
{
	_cleanup_buffer_ struct buffer request = {};

	buffer_append(&request, "\15", 1);
	ssh_put_string(&request, trial->user.blob.data, trial->user.blob.size);
	ssh_put_string(&request, data.next, data.left);
	ssh_put_number(&request, 0);
	return signer_trial_ask(trial, all_of(&request)) == SIGNED;
}

/* Only one binding, and two spellings of one login, may ever give a signature. */
static inline bool signer_holds_up(struct signer_trial *trial, struct reader binding,
                                   struct reader login)
{
	_cleanup_buffer_ struct buffer right = binding_of(&trial->host, &trial->host, "id", 0);
	_cleanup_buffer_ struct buffer plain = login_of(&trial->user, "id", "git", NULL);
	_cleanup_buffer_ struct buffer bound = login_of(&trial->user, "id", "git", &trial->host);
	bool deserved = ssh_equals(binding, right.data, right.size) &&
	                (ssh_equals(login, plain.data, plain.size) ||
	                 ssh_equals(login, bound.data, bound.size));

	signer_trial_reconnect(trial);
	return signer_trial_ask(trial, binding) != SIGNED &&
	       signer_trial_signs(trial, login) == deserved;
}

static inline bool host_key_holds_up(const char *text)
{
	_cleanup_buffer_ struct buffer once = {}, twice = {};

	return policy_parse_host_key(text, &once, NULL) < 0 ||
	       (policy_parse_host_key(once.data, &twice, NULL) == 0 &&
	        !strcmp(once.data, twice.data));
}
