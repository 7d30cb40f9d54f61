/* SPDX-License-Identifier: Apache-2.0 */
/* One of a hook's selectors: what it matches, and whether it then blocks. */
#include "policy-compiler/import/tetragon.h"

#define ARGUMENT_MAX 255

static const char *const filter_keys[] = {
	"matchBinaries",         "matchParentBinaries", "matchPIDs",
	"matchNamespaces",       "matchCapabilities",   "matchCapabilityChanges",
	"matchNamespaceChanges", "matchWorkloads",      "matchData",
	"matchReturnArgs",
};

static int index_of(struct job *job, const struct node *node)
{
	return (int)job_number(job, node_member(node, "index"), "'index'", ARGUMENT_MAX);
}

/* `index` counts the function's arguments, and `args` the entries that the hook declares. */
static struct condition read_condition(struct job *job, const struct probe *probe,
                                       const struct node *node)
{
	const struct node *relation = NULL, *values = NULL, *positions = NULL, *declared = NULL;
	struct condition condition = { .node = node, .argument = NO_ARGUMENT };
	const struct node *other;

	NODE_FIELDS(&job->draft, node, "'matchArgs'", { "index", &other }, { "args", &positions },
	            { "operator", &relation }, { "values", &values });
	condition.relation = job_text(job, relation, "'operator'");
	condition.values = job_list(job, values, "values");
	FOR_EACH(value, condition.values)
		if (value->kind != NODE_SCALAR)
			job_text(job, value, "'values'");
	if (job_list(job, positions, "args").count) {
		size_t at = job_number(job, positions->items[0], "'args'", ARGUMENT_MAX);

		declared = at < probe->arguments.count ? probe->arguments.items[at] : NULL;
	}
	for (size_t i = 0;
	     !filled(positions) && !declared && i < probe->arguments.count && job_charge(job, 1);
	     i++)
		if (index_of(job, probe->arguments.items[i]) == index_of(job, node))
			declared = probe->arguments.items[i];
	condition.type = job_text(job, node_member(declared, "type"), "'type'");
	if (declared && !*job_text(job, node_member(declared, "resolve"), "'resolve'") &&
	    !*job_text(job, node_member(declared, "source"), "'source'"))
		condition.argument = index_of(job, declared);
	return condition;
}

static void read_action(struct job *job, const struct node *node, struct selector *selector)
{
	enum {
		OBSERVES,
		DENIES,
		KILLS
	};
	static const struct word words[] = {
		{ "Post", OBSERVES },
		{ "NoPost", OBSERVES },
		{ "Sigkill", KILLS },
		{ "Signal", KILLS },
		{ "Override", DENIES },
		{ "NotifyEnforcer", DENIES },
		{ "NotifyKiller", DENIES },
		{ "Set", DENIES },
		{ "GetUrl", OBSERVES },
		{ "DnsLookup", OBSERVES },
		{ "TrackSock", OBSERVES },
		{ "UntrackSock", OBSERVES },
		{ "FollowFD", OBSERVES },
		{ "UnfollowFD", OBSERVES },
		{ "CopyFD", OBSERVES },
		{ "CleanupEnforcerNotification", OBSERVES },
		{},
	};
	const struct node *action = NULL, *signal = NULL, *other;
	unsigned int effect;

	NODE_FIELDS(&job->draft, node, "an action", { "action", &action }, { "argSig", &signal },
	            { "argError", &other }, { "argUrl", &other }, { "argFqdn", &other },
	            { "argSock", &other }, { "argFd", &other }, { "argName", &other },
	            { "argIndex", &other }, { "argValue", &other }, { "argRegs", &other },
	            { "argNewSymbol", &other }, { "argNewAddr", &other },
	            { "argNewOffset", &other }, { "rateLimit", &other },
	            { "rateLimitScope", &other }, { "kernelStackTrace", &other },
	            { "userStackTrace", &other }, { "stackTrace", &other }, { "imaHash", &other });
	if (!action)
		return job_fail(job, node, "this entry needs 'action'");
	effect = node_word(&job->draft, action, "'action'", words, OBSERVES);
	selector->blocks |= effect != OBSERVES;
	selector->kills |= effect == KILLS ||
	                   (effect == DENIES && job_number(job, signal, "'argSig'", UINT8_MAX));
}

/* Adds a selector's own keys, or a macro's. Yields the names of the macros that it uses. */
static struct node_list read_keys(struct job *job, const struct probe *probe,
                                  const struct node *node, struct selector *selector,
                                  struct buffer *filter_text)
{
	const struct node *conditions = NULL, *actions = NULL, *late_actions = NULL, *macros = NULL;
	const struct node *filters[ARRAY_SIZE(filter_keys)] = {}, *label;
	struct field fields[ARRAY_SIZE(filter_keys) + 6] = {
		{ "matchArgs", &conditions },
		{ "matchActions", &actions },
		{ "matchReturnActions", &late_actions },
		{ "macros", &macros },
		{ "label", &label },
	};

	for (size_t i = 0; i < ARRAY_SIZE(filter_keys); i++)
		fields[5 + i] = (struct field){ filter_keys[i], &filters[i] };
	node_fields(&job->draft, node, "a selector", fields);
	for (size_t i = 0; i < ARRAY_SIZE(filter_keys); i++) {
		if (!filled(filters[i]))
			continue;
		buffer_printf(filter_text, "%s", filter_keys[i]);
		node_dump(filters[i], filter_text);
		selector->filter_key = selector->filter_key ?: filter_keys[i];
		selector->filter = selector->filter ?: filters[i];
	}
	FOR_EACH(item, job_list(job, conditions, "matchArgs")) {
		struct condition condition = read_condition(job, probe, item);

		job_charge(job, 1 + condition.values.count);
		*ARRAY_PUSH(selector->conditions, selector->condition_count) = condition;
	}
	FOR_EACH(item, job_list(job, actions, "matchActions"))
		read_action(job, item, selector);
	FOR_EACH(item, job_list(job, late_actions, "matchReturnActions"))
		read_action(job, item, selector);
	job_charge(job, 1 + filter_text->size / 32 + (actions ? actions->count : 0) +
	                        (late_actions ? late_actions->count : 0));
	return job_list(job, macros, "macros");
}

struct selector tetragon_read_selector(struct job *job, const struct probe *probe,
                                       const struct node *node)
{
	_cleanup_buffer_ struct buffer filters = {};
	struct selector selector = { .node = node };

	FOR_EACH(name, read_keys(job, probe, node, &selector, &filters)) {
		const struct node *macro =
			node_member(probe->macros, job_text(job, name, "macros"));

		if (!macro || read_keys(job, probe, macro, &selector, &filters).count)
			job_fail(job, name, "'selectorsMacros' must define this, without macros");
	}
	selector.filters = arena_string(&job->draft.scratch, filters.data ?: "");
	selector.blocks &= probe->enforces;
	return selector;
}
