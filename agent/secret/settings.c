/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/secret/settings.h"

#include "base/alloc.h"
#include "base/message.h"
#include "policy-compiler/node.h"
#include "policy-compiler/range.h"
#include "policy-compiler/ssh.h"
#include "policy-compiler/terms.h"
#include "policy-compiler/values.h"

#define TIMEOUT_MAX_MS 60000
#define REFRESH_MIN_MS 1000

struct entry {
	const struct node *name, *file, *credential, *command, *env, *account, *field, *timeout;
	const struct node *refresh, *hosts, *header, *ca_file, *cidr, *requests, *tenants, *users;
	const struct node *ssh, *enclave;
};

static char **read_texts(struct draft *draft, const struct node *node, const char *what,
                         size_t *count)
{
	struct node_list list = node_list(draft, node);
	char **texts = arena_alloc(&draft->scratch, list.count * sizeof(*texts));

	for (size_t i = 0; i < list.count; i++)
		texts[i] = (char *)node_text(draft, list.items[i], what);
	*count = list.count;
	return texts;
}

static void read_environment(struct draft *draft, const struct node *node,
                             Corpoclaw__SecretSource *out)
{
	if (node->kind != NODE_MAPPING)
		return draft_fail(draft, &node->place, "'env' must hold 'NAME: value' pairs");
	out->environment = arena_alloc(&draft->scratch, node->count * sizeof(char *));
	for (size_t i = 0; i < node->count; i++) {
		const char *name = node_variable_name(draft, node->pairs[i].key);
		_cleanup_free_ char *entry =
			xasprintf("%s=%s", name, node_text(draft, node->pairs[i].value, "'env'"));

		out->environment[out->n_environment++] = arena_string(&draft->scratch, entry);
	}
}

static void read_command(struct draft *draft, const struct entry *entry,
                         Corpoclaw__SecretSource *out)
{
	const struct node *command = entry->command;

	out->command = read_texts(draft, command, "'command'", &out->n_command);
	if (command->kind != NODE_LIST || !out->n_command || *out->command[0] != '/')
		draft_fail(draft, &command->place,
		           "'command' is a list that starts with a program's full path, as in "
		           "[/usr/bin/vault, read, ...]; no shell reads it");
	if (!entry->account)
		draft_fail(draft, &command->place, "say who runs the command, with 'account'");
	if (entry->env)
		read_environment(draft, entry->env, out);
}

static void read_origin(struct draft *draft, const struct node *node, const struct entry *entry,
                        Corpoclaw__SecretSource *out)
{
	if (!!entry->file + !!entry->credential + !!entry->command != 1)
		draft_fail(draft, &node->place,
		           "a secret needs exactly one of 'file', 'credential' and 'command'");
	out->file = node_host_file(draft, entry->file, "'file'");
	out->credential = (char *)node_text(draft, entry->credential, "'credential'");
	if (strchr(out->credential, '/'))
		draft_fail(draft, &entry->credential->place,
		           "'credential' is the name from LoadCredential=, not a path");
	if (entry->command)
		read_command(draft, entry, out);
	else if (entry->env)
		draft_fail(draft, &entry->env->place, "'env' is for a 'command'; remove it");
	out->account = (char *)node_text(draft, entry->account, "'account'");
	out->field = (char *)node_text(draft, entry->field, "'field'");
	if (entry->timeout &&
	    NODE_PARSE(draft, entry->timeout, "'timeout'", policy_parse_duration,
	               &out->timeout_ms) &&
	    out->timeout_ms > TIMEOUT_MAX_MS)
		draft_fail(draft, &entry->timeout->place, "'timeout' is a minute at most");
	if (entry->refresh &&
	    NODE_PARSE(draft, entry->refresh, "'refresh'", policy_parse_duration,
	               &out->refresh_ms) &&
	    out->refresh_ms < REFRESH_MIN_MS)
		draft_fail(draft, &entry->refresh->place, "'refresh' is a second at least");
}

static int parse_host(const char *text, struct arena *arena, Corpoclaw__SecretHost *out,
                      struct error *err)
{
	_cleanup_free_ char *written = xstrndup(text, strcspn(text, ":"));
	struct port_range port = { HTTPS_PORT, HTTPS_PORT };
	const char *rest = text + strlen(written);

	out->name = arena_alloc(arena, NAME_SIZE);
	if (*rest && (policy_parse_ports(rest + 1, &port, NULL) < 0 || port.first != port.last))
		return error_set(err, EINVAL,
		                 "'%.80s' is not a host; write NAME, or NAME:PORT with one port",
		                 text);
	out->port = port.first;
	return policy_parse_name(written, out->name, err);
}

static void read_binding(struct draft *draft, const struct node *node, const struct entry *entry,
                         Corpoclaw__SecretSource *out)
{
	struct requests requests = node_requests(draft, entry->requests, "'requests'");
	struct node_list hosts = node_list(draft, entry->hosts);

	if (!hosts.count)
		draft_fail(draft, &node->place,
		           "a secret needs the 'hosts' that it may be sent to");
	out->hosts = arena_alloc(&draft->scratch, hosts.count * sizeof(void *));
	for (size_t i = 0; i < hosts.count; i++) {
		out->hosts[out->n_hosts++] =
			TERMS_NEW(&draft->scratch, Corpoclaw__SecretHost, CORPOCLAW__SECRET_HOST);
		NODE_PARSE(draft, hosts.items[i], "'hosts'", parse_host, &draft->scratch,
		           out->hosts[i]);
	}
	out->header = node_header_name(draft, entry->header, "'header'");
	out->ca_file = node_host_file(draft, entry->ca_file, "'ca_file'");
	out->cidr = (char *)node_text(draft, entry->cidr, "'cidr'");
	if (entry->cidr)
		NODE_PARSE(draft, entry->cidr, "'cidr'", policy_parse_cidr,
		           &(struct egress_rule){});
	if (entry->ssh)
		out->ssh = draft_read_ssh_logins(draft, entry->ssh);
	out->requests = requests.items;
	out->n_requests = requests.count;
	out->tenants = read_texts(draft, entry->tenants, "'tenants'", &out->n_tenants);
	out->users = read_texts(draft, entry->users, "'users'", &out->n_users);
}

static void defer_to_enclave(struct draft *draft, const struct entry *entry,
                             enum secret_keeper keeper, Corpoclaw__SecretSource *out)
{
	const struct node *const its_own[] = { entry->file,    entry->credential, entry->command,
		                               entry->env,     entry->account,    entry->field,
		                               entry->timeout, entry->refresh,    entry->ca_file };

	if (keeper != KEEPER_HOST_WITH_ENCLAVE)
		draft_fail(draft, &entry->enclave->place,
		           keeper == KEEPER_HOST
		                   ? "say where the enclave is, with 'enclave.address' at the top "
		                     "of this file"
		                   : "'enclave' belongs in the host's agent.yaml; remove it");
	for (size_t i = 0; i < ARRAY_SIZE(its_own); i++)
		if (its_own[i])
			draft_fail(draft, &its_own[i]->place,
			           "this secret is in the enclave; its source and its 'ca_file' "
			           "belong in the configuration there");
	out->enclave = TERMS_NEW(&draft->scratch, Corpoclaw__EnclaveLink, CORPOCLAW__ENCLAVE_LINK);
}

static void check_users(struct draft *draft, const struct node *node, const struct entry *entry,
                        enum secret_keeper keeper, const Corpoclaw__SecretSource *source)
{
	const struct node *hosts_own = entry->tenants ?: entry->users ?: entry->cidr;

	if (keeper == KEEPER_ENCLAVE && hosts_own)
		draft_fail(draft, &hosts_own->place,
		           "an enclave knows no user and no address; 'tenants', 'users' and 'cidr' "
		           "belong in the host's agent.yaml");
	if (keeper != KEEPER_ENCLAVE && !source->n_tenants && !source->n_users)
		draft_fail(draft, &node->place,
		           "say who may use the secret, with 'tenants' or 'users'; ['*'] is all");
}

static void read_source(struct draft *draft, const struct node *node, enum secret_keeper keeper,
                        struct secret_sources *out)
{
	Corpoclaw__SecretSource source = CORPOCLAW__SECRET_SOURCE__INIT;
	struct entry entry = {};

	NODE_FIELDS(draft, node, "a secret", { "name", &entry.name }, { "file", &entry.file },
	            { "credential", &entry.credential }, { "command", &entry.command },
	            { "env", &entry.env }, { "account", &entry.account }, { "field", &entry.field },
	            { "timeout", &entry.timeout }, { "refresh", &entry.refresh },
	            { "hosts", &entry.hosts }, { "header", &entry.header },
	            { "ca_file", &entry.ca_file }, { "cidr", &entry.cidr },
	            { "requests", &entry.requests }, { "tenants", &entry.tenants },
	            { "users", &entry.users }, { "ssh", &entry.ssh },
	            { "enclave", &entry.enclave });
	if (!entry.name)
		return draft_fail(draft, &node->place, "a secret needs a 'name'");
	source.name = node_secret_name(draft, entry.name, "'name'");
	for (size_t i = 0; i < out->count; i++)
		if (!strcmp(out->items[i]->name, source.name))
			draft_fail(draft, &entry.name->place,
			           "there is another secret called '%s'; rename one", source.name);
	if (entry.enclave && node_bool(draft, entry.enclave, "'enclave'", false))
		defer_to_enclave(draft, &entry, keeper, &source);
	else
		read_origin(draft, node, &entry, &source);
	read_binding(draft, node, &entry, &source);
	check_users(draft, node, &entry, keeper, &source);
	if (!draft->failed)
		*ARRAY_PUSH(out->items, out->count) = message_copy(&source.base);
}

void secret_sources_read(struct draft *draft, const struct node *node, enum secret_keeper keeper,
                         struct secret_sources *out)
{
	struct node_list list = node_list(draft, node);

	if (list.count > SECRETS_MAX)
		draft_fail(draft, &node->place, "too many secrets: the limit is %d", SECRETS_MAX);
	for (size_t i = 0; i < list.count && !draft->failed; i++)
		read_source(draft, list.items[i], keeper, out);
}

void secret_sources_free(struct secret_sources *sources)
{
	while (sources->count)
		message_free(sources->items[--sources->count]);
	free((void *)TAKE_PTR(sources->items));
}

static bool admits(char *const *names, size_t count, const char *name)
{
	for (size_t i = 0; i < count; i++)
		if (!strcmp(names[i], name) || !strcmp(names[i], "*"))
			return true;
	return false;
}

size_t secret_sources_of(const struct secret_sources *all, const char *tenant, const char *user,
                         Corpoclaw__SecretSource *out[static SECRETS_MAX])
{
	size_t count = 0;

	for (size_t i = 0; i < all->count; i++) {
		Corpoclaw__SecretSource *source = all->items[i];

		if (admits(source->tenants, source->n_tenants, tenant) ||
		    admits(source->users, source->n_users, user))
			out[count++] = source;
	}
	return count;
}
