/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/ssh/session.h"

#include "base/alloc.h"
#include "policy-compiler/ssh.h"

#define SESSION_ID_MAX 128
#define USER_SHOWN_MAX 64

enum {
	AGENT_FAILURE = 5,
	AGENT_SUCCESS = 6,
	AGENT_LIST = 11,
	AGENT_LISTED = 12,
	AGENT_SIGN = 13,
	AGENT_SIGNED = 14,
	AGENT_EXTENSION = 27,
	USERAUTH_REQUEST = 50,
};

/* RFC 4252, section 7. */
struct login {
	struct reader session_id, user, algorithm, key;
	struct reader host_key; /* only in OpenSSH's host-bound form */
	bool host_bound;
};

static struct reader bytes_of(const struct buffer *buffer)
{
	return reader_of(buffer->data, buffer->size);
}

static bool holds(const struct buffer *buffer, struct reader bytes)
{
	return ssh_equals(bytes, buffer->data, buffer->size);
}

static void put_type(struct buffer *reply, uint8_t type)
{
	buffer_append(reply, &type, 1);
}

static bool is_destination(const Broker__Route *route, const struct ssh_session *session)
{
	const Terms__Ssh *ssh = route->terms->ssh;

	for (size_t i = 0; ssh && !session->spoilt && i < ssh->n_host_keys; i++) {
		_cleanup_buffer_ struct buffer blob = {};

		policy_host_key_blob(ssh->host_keys[i], &blob);
		if (holds(&session->host_key, bytes_of(&blob)))
			return true;
	}
	return false;
}

static bool load_key(const struct ssh_keeper *keeper, const Broker__Route *route,
                     struct ssh_key *key)
{
	size_t size = 0;
	const char *text =
		route->terms->ssh ? keeper->key_text(keeper->context, route, &size) : NULL;

	return text && ssh_key_read_private(text, size, key, NULL) == 0;
}

static bool bind_session(struct ssh_session *session, struct reader message)
{
	struct reader host_key = ssh_string(&message), id = ssh_string(&message);
	struct reader signature = ssh_string(&message);
	bool forwarding = reader_number(&message, 1);
	_cleanup_ssh_key_ struct ssh_key key = {};

	session->spoilt |= session->host_key.size || forwarding || !ssh_read_whole(&message) ||
	                   !id.left || id.left > SESSION_ID_MAX ||
	                   ssh_key_read_public(host_key, &key) < 0 ||
	                   !ssh_verify(&key, signature, id);
	if (session->spoilt)
		return false;
	buffer_append(&session->host_key, host_key.next, host_key.left);
	buffer_append(&session->id, id.next, id.left);
	return true;
}

/* A server is offered only the keys that are for it. A client that has named none sees all. */
static void list_keys(const struct ssh_session *session, const struct ssh_keeper *keeper,
                      struct buffer *reply)
{
	bool bound = session->host_key.size || session->spoilt;
	_cleanup_buffer_ struct buffer entries = {};
	uint32_t count = 0;

	for (size_t i = 0; i < keeper->plan->n_routes; i++) {
		const Broker__Route *route = keeper->plan->routes[i];
		_cleanup_ssh_key_ struct ssh_key key = {};

		if ((bound && !is_destination(route, session)) || !load_key(keeper, route, &key))
			continue;
		ssh_put_string(&entries, key.blob.data, key.blob.size);
		ssh_put_text(&entries, route->name);
		count++;
	}
	put_type(reply, AGENT_LISTED);
	ssh_put_number(reply, count);
	buffer_append(reply, entries.data, entries.size);
}

static bool read_login(struct reader data, struct login *out)
{
	struct reader method;
	bool fits;

	out->session_id = ssh_string(&data);
	fits = reader_number(&data, 1) == USERAUTH_REQUEST;
	out->user = ssh_string(&data);
	fits &= ssh_is(ssh_string(&data), "ssh-connection");
	method = ssh_string(&data);
	out->host_bound = ssh_is(method, "publickey-hostbound-v00@openssh.com");
	fits &= out->host_bound || ssh_is(method, "publickey");
	fits &= reader_number(&data, 1) == 1;
	out->algorithm = ssh_string(&data);
	out->key = ssh_string(&data);
	if (out->host_bound)
		out->host_key = ssh_string(&data);
	return fits && ssh_read_whole(&data);
}

static struct ssh_refusal check_session(const struct ssh_session *session, struct reader key,
                                        struct reader data, struct login *login)
{
	if (!read_login(data, login) || !ssh_equals(login->key, key.next, key.left)) {
		login->user = (struct reader){};
		return (struct ssh_refusal){ "not_login",
			                     "the key signs nothing but its own logins" };
	}
	if (session->spoilt || !session->host_key.size)
		return (struct ssh_refusal){ "unbound",
			                     "the client has not proved who its server is; "
			                     "that takes OpenSSH 8.9, without forwarding" };
	if (!holds(&session->id, login->session_id) ||
	    (login->host_bound && !holds(&session->host_key, login->host_key)))
		return (struct ssh_refusal){ "other_session", "the login is for another server" };
	return (struct ssh_refusal){};
}

static struct ssh_refusal check_route(const struct ssh_keeper *keeper, size_t route,
                                      const struct login *login)
{
	const Terms__Ssh *ssh = keeper->plan->routes[route]->terms->ssh;

	for (size_t i = 0; i < ssh->n_users; i++)
		if (ssh_is(login->user, ssh->users[i]))
			return keeper->object(keeper->context, route, ssh->users[i]);
	return (struct ssh_refusal){ "other_user", "'users' does not list that account" };
}

/* Several rules may have one key and one server, for different accounts. */
static struct ssh_refusal find_route(const struct ssh_session *session,
                                     const struct ssh_keeper *keeper, const struct login *login,
                                     const Broker__Route **found, struct ssh_key *key)
{
	struct ssh_refusal refusal = { "other_host", "no rule has this key for that host key" };

	for (size_t i = 0; refusal.reason && i < keeper->plan->n_routes; i++) {
		const Broker__Route *route = keeper->plan->routes[i];

		ssh_key_free(key);
		if (is_destination(route, session) && load_key(keeper, route, key) &&
		    holds(&key->blob, login->key)) {
			*found = route;
			refusal = check_route(keeper, i, login);
		}
	}
	return refusal;
}

static void sign_login(const struct ssh_session *session, const struct ssh_keeper *keeper,
                       struct reader message, struct buffer *reply)
{
	struct reader blob = ssh_string(&message), data = ssh_string(&message);
	_cleanup_free_ char *fingerprint = ssh_fingerprint(blob), *server = NULL, *words = NULL;
	_cleanup_buffer_ struct buffer signature = {};
	_cleanup_ssh_key_ struct ssh_key key = {};
	const Broker__Route *route = NULL;
	struct login login = {};
	struct ssh_refusal refusal = check_session(session, blob, data, &login);

	if (!refusal.reason)
		refusal = find_route(session, keeper, &login, &route, &key);
	/* The request's flags would only repeat the algorithm that the login names. */
	if (!refusal.reason && ssh_sign(&key, login.algorithm, data, &signature) < 0)
		refusal = (struct ssh_refusal){ "algorithm", "the key does not sign that way" };
	server = session->host_key.size ? ssh_fingerprint(bytes_of(&session->host_key)) : NULL;
	words = xasprintf("%.*s@%s", (int)MIN(login.user.left, USER_SHOWN_MAX),
	                  (const char *)login.user.next ?: "", route ? route->name : server ?: "");
	keeper->record(keeper->context, route, fingerprint, words, refusal);
	put_type(reply, refusal.reason ? AGENT_FAILURE : AGENT_SIGNED);
	if (!refusal.reason)
		ssh_put_string(reply, signature.data, signature.size);
}

void ssh_session_serve(struct ssh_session *session, const struct ssh_keeper *keeper,
                       struct reader message, struct buffer *reply)
{
	uint8_t type = reader_number(&message, 1);

	if (type == AGENT_LIST)
		list_keys(session, keeper, reply);
	else if (type == AGENT_SIGN)
		sign_login(session, keeper, message, reply);
	else if (type == AGENT_EXTENSION &&
	         ssh_is(ssh_string(&message), "session-bind@openssh.com"))
		put_type(reply, bind_session(session, message) ? AGENT_SUCCESS : AGENT_FAILURE);
	else
		put_type(reply, AGENT_FAILURE);
}

void ssh_session_free(struct ssh_session *session)
{
	buffer_free(&session->host_key);
	buffer_free(&session->id);
}
