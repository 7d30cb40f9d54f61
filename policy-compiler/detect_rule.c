/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/detect_rule.h"

#include <inttypes.h>
#include <string.h>

#include "base/strings.h"
#include "policy-compiler/baseline.h"
#include "policy-compiler/node.h"
#include "policy-compiler/spell.h"
#include "policy-compiler/values.h"

#define KIB UINT64_C(1024)
#define FACTOR_MAX 1000

static const struct kind {
	const char *name;
	const char *threshold_key;
	bool in_bytes;
	bool has_baseline; /* else it has a window */
	struct detect_rule defaults;
} kinds[DETECTOR_COUNT] = {
	[DETECTOR_CREDENTIAL_SWEEP] = { "credential_sweep", "files", .defaults.threshold = 3 },
	[DETECTOR_MASS_DELETION] = { "mass_deletion", "files", .defaults.threshold = 40 },
	[DETECTOR_ARCHIVE_UPLOAD] = { "archive_upload", "bytes", .in_bytes = true,
	                              .defaults.threshold = 64 * KIB },
	[DETECTOR_VOLUME] = { "volume", "bytes", .in_bytes = true, .has_baseline = true,
	                      .defaults = { .threshold = 64 * KIB, .factor = 4 } },
	[DETECTOR_LINEAGE] = { "lineage", "launches", .has_baseline = true,
	                       .defaults.threshold = 5 },
};

const char *detector_name(enum detector detector)
{
	return kinds[detector].name;
}

bool detect_wants(const struct policy_detect *detect, enum detector detector)
{
	for (size_t i = 0; i < detect->rule_count; i++)
		if (detect->rules[i].detector == detector)
			return true;
	return false;
}

void detect_rule_describe(const struct detect_rule *rule, struct buffer *out)
{
	const struct kind *kind = &kinds[rule->detector];

	buffer_printf(out, "detect.%s: {response: %s, %s: %" PRIu64, kind->name,
	              response_name(rule->response), kind->threshold_key, rule->threshold);
	if (rule->window_ms)
		buffer_printf(out, ", within: %.15gs", (double)rule->window_ms / 1000);
	if (rule->factor)
		buffer_printf(out, ", factor: %" PRIu64, rule->factor);
	buffer_printf(out, "}");
	spell_place(&rule->place, out);
}

bool detect_rule_excepts(const struct detect_rule *rule, const char *name)
{
	for (size_t i = 0; i < rule->excepted_count; i++)
		if (!strcmp(rule->excepted[i], name))
			return true;
	return false;
}

bool detect_rule_covers(const struct detect_rule *a, const struct detect_rule *b)
{
	for (size_t i = 0; i < a->excepted_count; i++)
		if (!detect_rule_excepts(b, a->excepted[i]))
			return false;
	return a->detector == b->detector && response_covers(a->response, b->response) &&
	       a->threshold <= b->threshold && a->factor <= b->factor &&
	       (!a->window_ms || (b->window_ms && a->window_ms >= b->window_ms)) &&
	       !baseline_compare(a->baseline, b->baseline);
}

static int compare_rules(const void *first, const void *second)
{
	const struct detect_rule *a = first, *b = second;
	int order = COMPARE(a->detector, b->detector) ?: COMPARE(b->response, a->response);

	order = order ?: COMPARE(a->threshold, b->threshold);
	order = order ?: COMPARE(a->window_ms, b->window_ms);
	order = order ?: COMPARE(a->factor, b->factor);
	order = order ?: COMPARE(a->excepted_count, b->excepted_count);
	for (size_t i = 0; !order && i < a->excepted_count; i++)
		order = strcmp(a->excepted[i], b->excepted[i]);
	return order ?: baseline_compare(a->baseline, b->baseline);
}

void draft_add_detect_rule(struct draft *draft, const struct detect_rule *rule)
{
	struct policy_detect *detect = &draft->policy->detect;
	struct detect_rule *rules = (struct detect_rule *)detect->rules;
	size_t count = 0;

	for (size_t i = 0; i < detect->rule_count; i++)
		if (detect_rule_covers(&rules[i], rule))
			return;
	detect->rules = rules = rules ?: arena_alloc(draft->kept, DETECT_RULES_MAX * sizeof(*rule));
	for (size_t i = 0; i < detect->rule_count; i++)
		if (!detect_rule_covers(rule, &rules[i]))
			rules[count++] = rules[i];
	if (count == DETECT_RULES_MAX)
		return draft_fail(draft, &rule->place, "'detect' is over the limit of %d rules",
		                  DETECT_RULES_MAX);
	rules[count++] = *rule;
	qsort(rules, count, sizeof(*rules), compare_rules);
	detect->rule_count = count;
}

static void read_count(struct draft *draft, const struct node *node, uint64_t most, uint64_t *out)
{
	if (node)
		NODE_PARSE(draft, node, "a threshold", policy_parse_count, 1, most, out);
}

static void read_excepted(struct draft *draft, const struct node *node, struct detect_rule *rule)
{
	struct node_list list = node_list(draft, node);
	char name[NAME_SIZE];

	if (list.count > DETECT_EXCEPTED_MAX)
		return draft_fail(draft, &node->place, "'except' is over the limit of %d names",
		                  DETECT_EXCEPTED_MAX);
	rule->excepted = (const char **)arena_alloc(draft->kept, (list.count + 1) * sizeof(char *));
	for (size_t i = 0; i < list.count; i++)
		if (NODE_PARSE(draft, list.items[i], "'except'", policy_parse_name, name) &&
		    !detect_rule_excepts(rule, name))
			rule->excepted[rule->excepted_count++] = arena_string(draft->kept, name);
	qsort((void *)rule->excepted, rule->excepted_count, sizeof(char *), strings_compare);
}

static void read_rule(struct draft *draft, enum detector detector, const struct node *node)
{
	const struct node *response = NULL, *threshold = NULL, *within = NULL;
	const struct node *baseline = NULL, *factor = NULL, *except = NULL;
	const struct kind *kind = &kinds[detector];
	struct detect_rule rule = kind->defaults;
	const struct field fields[] = {
		{ "response", &response },
		{ kind->threshold_key, &threshold },
		kind->has_baseline ? (struct field){ "baseline", &baseline }
				   : (struct field){ "within", &within },
		rule.factor ? (struct field){ "factor", &factor }
			    : (struct field){ kind->in_bytes ? "except" : NULL, &except },
		{},
	};

	if (node->kind == NODE_SCALAR)
		response = node;
	else
		node_fields(draft, node, kind->name, fields);
	rule.detector = detector;
	rule.place = node->place;
	rule.response = node_response(draft, response, RESPONSE_ALERT);
	if (!kind->in_bytes)
		read_count(draft, threshold, DETECT_COUNT_MAX, &rule.threshold);
	else if (threshold)
		NODE_PARSE(draft, threshold, "'bytes'", policy_parse_budget, &rule.threshold);
	read_count(draft, factor, FACTOR_MAX, &rule.factor);
	read_excepted(draft, except, &rule);
	if (within)
		NODE_PARSE(draft, within, "'within'", policy_parse_duration, &rule.window_ms);
	if (baseline)
		rule.baseline = draft_read_baseline(draft, baseline);
	else if (kind->has_baseline)
		draft_fail(draft, &node->place,
		           "%s needs {baseline: FILE}; make one with `corpoclaw detect learn`",
		           kind->name);
	if (!draft->failed)
		draft_add_detect_rule(draft, &rule);
}

void draft_read_detector(struct draft *draft, enum detector detector, const struct node *node)
{
	struct node_list list = node_list(draft, node);

	if (node && node->null)
		draft_fail(draft, &node->place,
		           "%s needs a response: alert, narrow, freeze or kill",
		           kinds[detector].name);
	if (list.count > DETECT_RULES_MAX)
		draft_fail(draft, &node->place, "'detect' is over the limit of %d rules",
		           DETECT_RULES_MAX);
	for (size_t i = 0; i < list.count && !draft->failed; i++)
		read_rule(draft, detector, list.items[i]);
}
