/* SPDX-License-Identifier: Apache-2.0 */

#include "base/alloc.h"
#include "base/strings.h"
#include "policy-compiler/node.h"
#include "policy-compiler/values.h"

struct entry {
	const char *name;
	const struct node *node, *run, *time, *ended_by, *extends;
};

static struct entry read_entry(struct draft *draft, const struct node *node)
{
	struct entry entry = { .name = "", .node = node };
	const struct node *name = node->kind == NODE_SCALAR ? node : NULL;

	if (!name)
		NODE_FIELDS(draft, node, "a phase", { "name", &name }, { "run", &entry.run },
		            { "time", &entry.time }, { "ended_by", &entry.ended_by },
		            { "extends", &entry.extends });
	if (name)
		entry.name = node_short_name(draft, name, "a phase", PHASE_NAME_MAX);
	else
		draft_fail(draft, &node->place, "a phase needs a 'name'");
	return entry;
}

/* A single value is a script for the shell. */
static const char *const *read_command(struct draft *draft, const struct node *node)
{
	struct node_list list = node_list(draft, node);
	const char **words = arena_alloc(draft->kept, (list.count + 3) * sizeof(*words));
	size_t count = 0;

	if (!list.count || list.count > PHASE_WORDS_MAX)
		draft_fail(draft, &node->place, "'run' takes a script, or a list of 1 to %d words",
		           PHASE_WORDS_MAX);
	if (node->kind == NODE_SCALAR) {
		words[count++] = "/bin/sh";
		words[count++] = "-ec";
	}
	for (size_t i = 0; i < list.count && !draft->failed; i++) {
		if (list.items[i]->kind == NODE_SCALAR && (i || *list.items[i]->text))
			words[count++] = arena_string(draft->kept, list.items[i]->text);
		else
			node_text(draft, list.items[i], "'run'"); /* which says what is wrong */
	}
	return words;
}

static size_t index_of(const struct draft_phases *phases, const char *name)
{
	size_t at = 0;

	while (at < phases->count && strcmp(phases->list[at].name, name) != 0)
		at++;
	return at;
}

/*
 * A new phase goes before the next inherited one that the file names, or else last. An addition's
 * goes first, since it does not know the others.
 */
static void insert(struct draft *draft, const struct entry *entries, size_t count)
{
	struct draft_phases *phases = &draft->phases;
	size_t at = phases->in_addition ? 0 : phases->count;

	for (size_t i = 1; i < count && at == phases->count; i++)
		at = index_of(phases, entries[i].name);
	if (phases->count == POLICY_PHASES_MAX)
		return draft_fail(draft, &entries->node->place, "the limit is %d phases",
		                  POLICY_PHASES_MAX);
	memmove(&phases->list[at + 1], &phases->list[at],
	        (phases->count++ - at) * sizeof(*phases->list));
	phases->list[at] = (struct policy_phase){ .name = entries->name };
}

static void read_settings(struct draft *draft, const struct entry *entry,
                          struct policy_phase *phase)
{
	static const struct word enders[] = { { "workload", false }, { "host", true }, {} };
	struct node_list extends = node_list(draft, entry->extends);

	phase->place = entry->node->place;
	if (entry->run)
		phase->run = read_command(draft, entry->run);
	if (entry->time)
		NODE_PARSE(draft, entry->time, "a phase's time", policy_parse_duration,
		           &phase->time_ms);
	phase->ended_by_host =
		node_word(draft, entry->ended_by, "'ended_by'", enders, phase->ended_by_host);
	draft->phases.scope = phase->name;
	for (size_t i = 0; i < extends.count && !draft->failed; i++)
		draft_extend(draft, extends.items[i]);
	draft->phases.scope = NULL;
}

void draft_read_phases(struct draft *draft, const struct node *node)
{
	struct draft_phases *phases = &draft->phases;
	struct node_list list = node_list(draft, node);
	struct entry entries[POLICY_PHASES_MAX];

	if (list.count && phases->scope)
		return draft_fail(draft, &node->place,
		                  "the phase '%s' extends this file, which so cannot have phases",
		                  phases->scope);
	if (list.count > POLICY_PHASES_MAX)
		return draft_fail(draft, &node->place, "the limit is %d phases", POLICY_PHASES_MAX);
	for (size_t i = 0; i < list.count; i++)
		entries[i] = read_entry(draft, list.items[i]);
	for (size_t i = 0; i < list.count && !draft->failed; i++) {
		size_t at;

		if (index_of(phases, entries[i].name) == phases->count)
			insert(draft, &entries[i], list.count - i);
		at = index_of(phases, entries[i].name);
		if (i && at <= index_of(phases, entries[i - 1].name))
			draft_fail(
				draft, &list.items[i]->place,
				"the phase '%s' cannot follow '%s': it is listed earlier, here or "
				"in what this file extends",
				entries[i].name, entries[i - 1].name);
		if (!draft->failed)
			read_settings(draft, &entries[i], &phases->list[at]);
	}
	if (phases->in_addition && list.count && phases->count == 1)
		phases->list[phases->count++] =
			(struct policy_phase){ .name = "agent", .place = node->place };
}

bool draft_takes_rule(struct draft *draft, const struct node *node, const char *name)
{
	struct draft_phases *phases = &draft->phases;
	struct node_list list = node_list(draft, node);
	const char *wanted = phases->scope ?: phases->only;
	bool listed = !node || !wanted;

	if (node && !list.count)
		draft_fail(draft, &node->place,
		           "'phases' is empty; list some, or leave it out for all");
	for (size_t i = 0; i < list.count; i++) {
		const char *mention = node_text(draft, list.items[i], "'phases'");

		*ARRAY_PUSH(phases->mentions, phases->mention_count) = list.items[i];
		listed |= wanted && !strcasecmp(mention, wanted);
	}
	if (!listed || (phases->only && phases->scope && strcmp(phases->scope, phases->only) != 0))
		return false;
	if (name && (node || phases->scope || phases->in_addition))
		*ARRAY_PUSH(phases->names, phases->name_count) = name;
	return true;
}

/* A name can be allowed in some phases and ignored in the rest. */
static void stop_ignoring(struct draft *draft)
{
	struct draft_phases *phases = &draft->phases;
	size_t kept = 0;

	if (!phases->name_count)
		return;
	qsort((void *)phases->names, phases->name_count, sizeof(char *), strings_compare);
	for (size_t i = 0; i < draft->ignored_count; i++)
		if (!bsearch((const void *)&draft->ignored[i].name, (void *)phases->names,
		             phases->name_count, sizeof(char *), strings_compare))
			draft->ignored[kept++] = draft->ignored[i];
	draft->ignored_count = kept;
}

static void check_phase(struct draft *draft, const struct policy_phase *phase, bool last)
{
	if (phase->run && last)
		draft_fail(draft, &phase->place,
		           "'%s' has 'run', so the run's own command needs a phase after it; add "
		           "'- name: agent'",
		           phase->name);
	if (phase->run && phase->ended_by_host)
		draft_fail(draft, &phase->place,
		           "'%s' ends when its 'run' succeeds; remove that, or 'ended_by: host'",
		           phase->name);
	if (phase->run && phase > draft->phases.list && !phase[-1].run)
		draft_fail(draft, &phase->place,
		           "'%s' cannot have 'run': the run's own command has started in '%s'",
		           phase->name, phase[-1].name);
}

void draft_finish_phases(struct draft *draft)
{
	struct draft_phases *phases = &draft->phases;
	struct policy *policy = draft->policy;
	struct error cause;

	stop_ignoring(draft);
	if (phases->only)
		return;
	policy->phases =
		arena_copy(draft->kept, phases->list, phases->count * sizeof(*phases->list));
	policy->phase_count = phases->count;
	for (size_t i = 0; i < phases->count; i++)
		check_phase(draft, &phases->list[i], i + 1 == phases->count);
	for (size_t i = 0; i < phases->mention_count && !draft->failed; i++)
		if (policy_find_phase(policy, node_text(draft, phases->mentions[i], "'phases'"),
		                      &cause) < 0)
			draft_fail(draft, &phases->mentions[i]->place, "%s", cause.message);
}
