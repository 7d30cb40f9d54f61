/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/enclave/settings.h"

#include <string.h>

#include "agent/paths/paths.h"
#include "base/alloc.h"
#include "policy-compiler/node.h"

#define SANDBOXES_DEFAULT 64
#define SANDBOXES_MAX 1023

static int parse_sandboxes(const char *text, unsigned int *out, struct error *err)
{
	unsigned long count = text[strspn(text, "0123456789")] ? 0 : strtoul(text, NULL, 10);

	if (!count || count > SANDBOXES_MAX)
		return error_set(err, EINVAL, "'sandboxes' is a number from 1 to %d",
		                 SANDBOXES_MAX);
	*out = count;
	return 0;
}

static void read_attester(struct draft *draft, const struct node *node, const char *folder,
                          struct strings *out)
{
	struct node_list words = node_list(draft, node);

	for (size_t i = 0; i < words.count; i++)
		strings_add(out, xstrdup(node_text(draft, words.items[i], "'attester'")));
	if (node && (!out->count || *out->items[0] != '/'))
		draft_fail(draft, &node->place,
		           "'attester' is a list that starts with a program's full path");
	if (node)
		return;
	strings_add(out, xasprintf("%s/corpoclaw-key-client", folder));
	strings_add(out, xstrdup("evidence"));
	strings_add(out, xstrdup("--nonce"));
}

static void read_settings(struct draft *draft, const struct node *root,
                          struct enclave_settings *out)
{
	static const struct word callers[] = { { "root", false }, { "any", true }, {} };
	const struct node *version = NULL, *listen = NULL, *who = NULL, *sandboxes = NULL,
			  *attester = NULL, *secrets = NULL;

	NODE_FIELDS(draft, root, "the enclave's configuration", { "version", &version },
	            { "listen", &listen }, { "callers", &who }, { "sandboxes", &sandboxes },
	            { "attester", &attester }, { "secrets", &secrets });
	if (draft->failed)
		return;
	if (!version)
		draft_fail(draft, &root->place,
		           "'version' is missing; start the file with `version: 1`");
	draft_read_version(draft, root);
	if (listen)
		NODE_PARSE(draft, listen, "'listen'", enclave_address_parse, true, &out->address);
	else
		draft_fail(draft, &root->place, "'listen' is missing; write vsock:any:PORT");
	out->takes_any_caller = node_word(draft, who, "'callers'", callers, false);
	if (sandboxes)
		NODE_PARSE(draft, sandboxes, "'sandboxes'", parse_sandboxes, &out->sandboxes);
	read_attester(draft, attester, out->folder, &out->attester);
	secret_sources_read(draft, secrets, KEEPER_ENCLAVE, &out->secrets);
}

int enclave_settings_parse(const char *path, struct buffer *text, struct enclave_settings *out,
                           struct error *err)
{
	_cleanup_(draft_free) struct draft draft;
	const char *program = paths_program();
	const struct node *root;

	*out = (struct enclave_settings){ .sandboxes = SANDBOXES_DEFAULT };
	out->folder = xstrndup(program, strrchr(program, '/') - program);
	draft_init(&draft, err);
	if (!text->size)
		return error_set(err, EINVAL, "%s is empty; it needs 'version: 1' and 'listen'",
		                 path);
	root = document_parse(&draft, path, text);
	if (root)
		read_settings(&draft, root, out);
	return draft.failed ? -EINVAL : 0;
}

void enclave_settings_free(struct enclave_settings *settings)
{
	free(TAKE_PTR(settings->folder));
	strings_free(&settings->attester);
	secret_sources_free(&settings->secrets);
}
