/* SPDX-License-Identifier: Apache-2.0 */
/* The keys at the top of a policy's file. */
#include <string.h>

#include "policy-compiler/compiler.h"
#include "policy-compiler/confidential.h"
#include "policy-compiler/gpu.h"
#include "policy-compiler/models.h"
#include "policy-compiler/node.h"
#include "policy-compiler/state.h"

#define POLICY_NAME_MAX 128

void draft_read_version(struct draft *draft, const struct node *root)
{
	for (size_t i = 0; root->kind == NODE_MAPPING && i < root->count; i++) {
		const struct node *value = root->pairs[i].value;
		const char *version;

		if (strcmp(root->pairs[i].key->text, "version") != 0)
			continue;
		version = node_text(draft, value, "'version'");
		if (strcmp(version, "1") != 0 && strcmp(version, "1.0") != 0)
			draft_fail(draft, &value->place,
			           "unknown version '%.80s'; this program reads 'version: 1'",
			           version);
	}
}

void draft_read_policy(struct draft *draft, const struct node *root, bool again)
{
	static const struct word trusts[] = { { "internal", TRUST_INTERNAL },
		                              { "agent", TRUST_AGENT },
		                              { "untrusted", TRUST_UNTRUSTED },
		                              {} };
	static const struct word mechanisms[] = { { "bpf-lsm", REQUIRE_BPF_LSM },
		                                  { "landlock", REQUIRE_LANDLOCK },
		                                  {} };
	const struct node *version = NULL, *name = NULL, *extends = NULL, *trust = NULL;
	const struct node *require = NULL, *egress = NULL, *files = NULL, *exec = NULL;
	const struct node *kernel = NULL, *workspace = NULL, *limits = NULL, *env = NULL;
	const struct node *ingress = NULL, *approvals = NULL, *permit = NULL, *detect = NULL;
	const struct node *gpu = NULL, *phases = NULL, *state = NULL, *models = NULL;
	const struct node *confidential = NULL;
	struct policy *policy = draft->policy;
	const size_t first_own_rule = draft->egress_count;
	struct node_list list;

	/* First, because a later version's keys would all look misspelt. */
	draft_read_version(draft, root);
	NODE_FIELDS(draft, root, "the policy", { "version", &version }, { "name", &name },
	            { "extends", &extends }, { "trust", &trust }, { "require", &require },
	            { "egress", &egress }, { "ingress", &ingress }, { "files", &files },
	            { "exec", &exec }, { "kernel", &kernel }, { "workspace", &workspace },
	            { "limits", &limits }, { "env", &env }, { "approvals", &approvals },
	            { "permit", &permit }, { "detect", &detect }, { "phases", &phases },
	            { "gpu", &gpu }, { "state", &state }, { "confidential", &confidential },
	            { "models", &models });
	if (!version)
		draft_fail(draft, &root->place,
		           "'version' is missing; start the file with 'version: 1'");
	list = node_list(draft, extends);
	for (size_t i = 0; i < list.count && !draft->failed; i++)
		draft_extend(draft, list.items[i]);
	draft_read_phases(draft, phases);
	draft->first_own_rule = first_own_rule;
	if (again)
		return draft_read_egress(draft, egress);

	if (name && name->kind == NODE_SCALAR && (name->null || !*name->text))
		name = NULL;
	policy->name = arena_string(draft->kept, node_text(draft, name, "'name'"));
	if (name && strlen(policy->name) > POLICY_NAME_MAX)
		draft_fail(draft, &name->place, "the name is over the limit of %d bytes",
		           POLICY_NAME_MAX);
	policy->trust = node_word(draft, trust, "'trust'", trusts, policy->trust);
	list = node_list(draft, require);
	for (size_t i = 0; i < list.count; i++)
		policy->requirements |= node_word(draft, list.items[i], "'require'", mechanisms, 0);
	draft_read_egress(draft, egress);
	draft_read_ingress(draft, ingress);
	draft_read_files(draft, files);
	draft_read_exec(draft, exec);
	draft_read_kernel(draft, kernel);
	draft_read_gpu(draft, gpu);
	draft_read_workspace(draft, workspace);
	draft_read_limits(draft, limits);
	draft_read_approvals(draft, approvals);
	draft_read_env(draft, env);
	draft_read_permit(draft, permit);
	draft_read_detect(draft, detect);
	draft_read_state(draft, state);
	draft_read_confidential(draft, confidential);
	draft_read_models(draft, models);
	policy->path = root->place.file;
}
