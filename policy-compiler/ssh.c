/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/ssh.h"

#include <openssl/evp.h>
#include <string.h>

#include "base/alloc.h"
#include "base/reader.h"
#include "policy-compiler/node.h"
#include "policy-compiler/words.h"

#define HOST_KEY_MAX 4096
#define BLANKS " \t"

static bool is_key_type(const char *word)
{
	static const char *const types[] = { "ssh-ed25519", "ssh-rsa", "ecdsa-sha2-nistp256",
		                             "ecdsa-sha2-nistp384", "ecdsa-sha2-nistp521" };

	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		if (!strcmp(word, types[i]))
			return true;
	return false;
}

static bool decode(const char *digits, struct buffer *out)
{
	size_t count = strlen(digits), padding = count - strcspn(digits, "="), start = out->size;

	if (!count || count % 4 || count > HOST_KEY_MAX || padding > 2 ||
	    EVP_DecodeBlock(buffer_extend(out, count / 4 * 3), (const uint8_t *)digits,
	                    (int)count) < 0)
		return false;
	buffer_truncate(out, start + count / 4 * 3 - padding);
	return true;
}

/* A key is a run of strings, of which the first is its type. */
static bool is_key_of_type(const struct buffer *blob, const char *type)
{
	struct reader reader = reader_of(blob->data, blob->size);
	size_t size = reader_number(&reader, 4), parts = 0;
	const uint8_t *name = reader_bytes(&reader, size);

	for (; reader.left && !reader.failed; parts++)
		reader_bytes(&reader, reader_number(&reader, 4));
	return !reader.failed && size == strlen(type) && !memcmp(name, type, size) &&
	       parts == (strcmp(type, "ssh-ed25519") ? 2 : 1);
}

int policy_parse_host_key(const char *text, struct buffer *out, struct error *err)
{
	_cleanup_free_ char *words = xstrdup(text);
	_cleanup_buffer_ struct buffer blob = {};
	char *rest = NULL, *type = strtok_r(words, BLANKS, &rest), *digits;

	/* known_hosts has the host first. A marker, such as @revoked, would come before that. */
	if (type && *type != '@' && !is_key_type(type))
		type = strtok_r(NULL, BLANKS, &rest);
	digits = type ? strtok_r(NULL, BLANKS, &rest) : NULL;
	if (!digits || !is_key_type(type) || !decode(digits, &blob) || !is_key_of_type(&blob, type))
		return error_set(
			err, EINVAL,
			"'%.60s' is not a host's Ed25519, ECDSA or RSA key; give a whole line "
			"of what ssh-keyscan prints",
			text);
	buffer_printf(out, "%s ", type);
	EVP_EncodeBlock(buffer_extend(out, strlen(digits)), (uint8_t *)blob.data, (int)blob.size);
	return 0;
}

void policy_host_key_blob(const char *key, struct buffer *out)
{
	decode(strrchr(key, ' ') + 1, out);
}

static int parse_user(const char *text, struct buffer *out, struct error *err)
{
	if (strpbrk(text, BLANKS "*?/%"))
		return error_set(err, EINVAL, "'%.80s' is not one account's name", text);
	buffer_printf(out, "%s", text);
	return 0;
}

static char **read_set(struct draft *draft, const struct node *node, const char *what,
                       int (*parse)(const char *, struct buffer *, struct error *), size_t *count)
{
	struct node_list list = node_list(draft, node);
	char **items = (char **)arena_alloc(draft->kept, list.count * sizeof(*items));

	if (!list.count || list.count > SSH_LIST_MAX)
		draft_fail(draft, &node->place, "%s must list from 1 to %d", what, SSH_LIST_MAX);
	for (size_t i = 0; i < list.count && !draft->failed; i++) {
		_cleanup_buffer_ struct buffer text = {};

		if (NODE_PARSE(draft, list.items[i], what, parse, &text))
			items[i] = arena_string(draft->kept, text.data);
	}
	if (draft->failed)
		return NULL;
	*count = words_settle(items, list.count);
	return items;
}

static void read_logins(struct draft *draft, const struct node *node, const struct node *users,
                        const struct node *host_keys, Terms__Ssh *ssh)
{
	if (!users || !host_keys)
		return draft_fail(draft, &node->place, "'ssh' needs 'users' and 'host_keys'");
	ssh->users = read_set(draft, users, "'users'", parse_user, &ssh->n_users);
	ssh->host_keys =
		read_set(draft, host_keys, "'host_keys'", policy_parse_host_key, &ssh->n_host_keys);
}

Terms__Ssh *draft_read_ssh_logins(struct draft *draft, const struct node *node)
{
	Terms__Ssh *ssh = TERMS_NEW(draft->kept, Terms__Ssh, TERMS__SSH);
	const struct node *users = NULL, *host_keys = NULL;

	NODE_FIELDS(draft, node, "'ssh'", { "users", &users }, { "host_keys", &host_keys });
	read_logins(draft, node, users, host_keys, ssh);
	return ssh;
}

Terms__Ssh *draft_read_ssh(struct draft *draft, const struct node *node)
{
	const struct node *from_file = NULL, *secret = NULL, *users = NULL, *host_keys = NULL;
	Terms__Ssh *ssh = TERMS_NEW(draft->kept, Terms__Ssh, TERMS__SSH);

	NODE_FIELDS(draft, node, "'ssh'", { "from_file", &from_file }, { "secret", &secret },
	            { "users", &users }, { "host_keys", &host_keys });
	if (!from_file == !secret)
		draft_fail(draft, &node->place, "'ssh' needs either 'from_file' or 'secret'");
	ssh->from_file = node_host_file(draft, from_file, "'from_file'");
	ssh->secret = node_secret_name(draft, secret, "'secret'");
	read_logins(draft, node, users, host_keys, ssh);
	return ssh;
}

bool meet_ssh(const Terms__Ssh *a, const Terms__Ssh *b, struct arena *arena, Terms__Ssh **out)
{
	if (!a || !b)
		return a == b;
	return !strcmp(a->from_file, b->from_file) && !strcmp(a->secret, b->secret) &&
	       meet_ssh_logins(a, b, arena, out);
}

bool meet_ssh_logins(const Terms__Ssh *a, const Terms__Ssh *b, struct arena *arena,
                     Terms__Ssh **out)
{
	Terms__Ssh *both = *out = arena_copy(arena, a, sizeof(*a));

	both->n_users =
		words_common(arena, a->users, a->n_users, b->users, b->n_users, &both->users);
	both->n_host_keys = words_common(arena, a->host_keys, a->n_host_keys, b->host_keys,
	                                 b->n_host_keys, &both->host_keys);
	return both->n_users && both->n_host_keys;
}
