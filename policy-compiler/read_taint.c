/* SPDX-License-Identifier: Apache-2.0 */
#include "base/alloc.h"
#include "policy-compiler/node.h"
#include "policy-compiler/taint.h"
#include "policy-compiler/values.h"

typedef const char *entry_fn(struct draft *draft, const struct node *node, const char *what);

static const struct word labels[] = { { "private", LABEL_PRIVATE },
	                              { "untrusted", LABEL_UNTRUSTED },
	                              {} };

const char *label_name(unsigned int label)
{
	return labels[label != LABEL_PRIVATE].text;
}

unsigned int node_labels(struct draft *draft, const struct node *node, const char *what)
{
	struct node_list list = node_list(draft, node);
	unsigned int bits = 0;

	for (size_t i = 0; i < list.count; i++)
		bits |= node_word(draft, list.items[i], what, labels, 0);
	return bits;
}

/* Keeps the list sorted and free of repeats. */
static void join(struct draft *draft, struct path_rules *list, const struct path_rules *more,
                 size_t limit, const char *what)
{
	struct path_rule *rules =
		arena_alloc(draft->kept, MIN(list->count + more->count, limit) * sizeof(*rules));
	size_t count = 0;

	for (size_t i = 0; i < list->count + more->count && !draft->failed; i++) {
		const struct path_rule *rule =
			i < list->count ? &list->rules[i] : &more->rules[i - list->count];
		size_t at = count;

		while (at && strcmp(rules[at - 1].path, rule->path) > 0)
			at--;
		if (at && !strcmp(rules[at - 1].path, rule->path))
			continue;
		if (count == limit)
			return draft_fail(draft, &rule->place, "%s can have %zu entries at most",
			                  what, limit);
		memmove(&rules[at + 1], &rules[at], (count++ - at) * sizeof(*rules));
		rules[at] = *rule;
	}
	*list = (struct path_rules){ rules, count };
}

static struct path_rules read_list(struct draft *draft, const struct node *node, const char *what,
                                   entry_fn *read_entry)
{
	struct node_list list = node_list(draft, node);
	struct path_rule *rules = arena_alloc(&draft->scratch, list.count * sizeof(*rules));

	for (size_t i = 0; i < list.count; i++)
		rules[i] = (struct path_rule){ .path = read_entry(draft, list.items[i], what),
			                       .place = list.items[i]->place };
	return (struct path_rules){ rules, list.count };
}

static const char *read_shown_path(struct draft *draft, const struct node *node, const char *what)
{
	const char *path = node_path(draft, node, what);

	if (policy_path_is_runtimes(path))
		draft_fail(draft, &node->place,
		           "/proc, /sys and /dev are the sandbox's own; remove this from %s", what);
	return path;
}

static const char *read_variable(struct draft *draft, const struct node *node,
                                 _unused_ const char *what)
{
	return node_variable_name(draft, node);
}

void draft_add_taint(struct draft *draft, const struct policy_taint *taint)
{
	const struct policy_taint *earlier = draft->policy->detect.taint;
	struct policy_taint both;

	if (!taint)
		return;
	both = earlier ? *earlier : (struct policy_taint){ .place = taint->place };
	join(draft, &both.private_files, &taint->private_files, TAINT_PATHS_MAX,
	     "detect.taint.private");
	join(draft, &both.untrusted_files, &taint->untrusted_files, TAINT_PATHS_MAX,
	     "detect.taint.untrusted");
	both.starts_with |= taint->starts_with;
	if (!response_covers(both.response, taint->response))
		both.place = taint->place;
	both.response = response_join(both.response, taint->response);
	draft->policy->detect.taint = arena_copy(draft->kept, &both, sizeof(both));
}

void draft_read_taint(struct draft *draft, const struct node *node)
{
	const struct node *private = NULL, *untrusted = NULL, *starts_with = NULL, *response = NULL;
	struct policy_taint taint = {};

	if (!node || node->null)
		return;
	NODE_FIELDS(draft, node, "detect.taint", { "private", &private },
	            { "untrusted", &untrusted }, { "starts_with", &starts_with },
	            { "response", &response });
	taint.private_files = read_list(draft, private, "detect.taint.private", read_shown_path);
	taint.untrusted_files =
		read_list(draft, untrusted, "detect.taint.untrusted", read_shown_path);
	taint.starts_with = node_labels(draft, starts_with, "detect.taint.starts_with");
	taint.response = node_response(draft, response, RESPONSE_NARROW);
	taint.place = node->place;
	draft_add_taint(draft, &taint);
}

void draft_add_honeytokens(struct draft *draft, const struct policy_honeytokens *honeytokens)
{
	const struct policy_honeytokens *earlier = draft->policy->detect.honeytokens;
	struct policy_honeytokens both;

	if (!honeytokens)
		return;
	both = earlier ? *earlier : (struct policy_honeytokens){ .place = honeytokens->place };
	join(draft, &both.files, &honeytokens->files, HONEYTOKENS_MAX, "detect.honeytokens.files");
	join(draft, &both.variables, &honeytokens->variables, HONEYTOKENS_MAX,
	     "detect.honeytokens.env");
	both.response = response_join(both.response, honeytokens->response);
	both.on_open = response_join(both.on_open, honeytokens->on_open);
	draft->policy->detect.honeytokens = arena_copy(draft->kept, &both, sizeof(both));
}

void draft_read_honeytokens(struct draft *draft, const struct node *node)
{
	const struct node *files = NULL, *env = NULL, *response = NULL, *on_open = NULL;
	struct policy_honeytokens honeytokens = {};

	if (!node || node->null)
		return;
	NODE_FIELDS(draft, node, "detect.honeytokens", { "files", &files }, { "env", &env },
	            { "response", &response }, { "on_open", &on_open });
	honeytokens.files = read_list(draft, files, "detect.honeytokens.files", read_shown_path);
	honeytokens.variables = read_list(draft, env, "detect.honeytokens.env", read_variable);
	honeytokens.response = node_response(draft, response, RESPONSE_KILL);
	honeytokens.on_open = node_response(draft, on_open, RESPONSE_ALERT);
	honeytokens.place = node->place;
	if (!honeytokens.files.count && !honeytokens.variables.count &&
	    !draft->policy->detect.honeytokens)
		draft_fail(draft, &node->place,
		           "detect.honeytokens plants nothing; list some 'files' or 'env'");
	draft_add_honeytokens(draft, &honeytokens);
}
