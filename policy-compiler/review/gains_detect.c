/* SPDX-License-Identifier: Apache-2.0 */
#include "base/alloc.h"
#include "policy-compiler/detect_rule.h"
#include "policy-compiler/meeting.h"
#include "policy-compiler/review/gains.h"
#include "policy-compiler/taint.h"

static void gains_in_rules(const struct comparison *both)
{
	const struct policy_detect *base = &both->base->detect, *own = &both->policy->detect;

	for (size_t i = 0; i < base->rule_count; i++) {
		struct detect_rule rule = base->rules[i];
		_cleanup_buffer_ struct buffer text = {};
		bool kept = false;

		for (size_t j = 0; j < own->rule_count; j++)
			kept |= detect_rule_covers(&own->rules[j], &rule);
		rule.place.file = NULL;
		detect_rule_describe(&rule, &text);
		if (!kept)
			remarks_add(both->gains, "detect", &base->rules[i].place,
			            "do some of what sets off %s", text.data);
	}
}

static void gain_unwatched(const struct comparison *both, const char *key, const char *what,
                           const struct path_rules *base, const struct path_rules *own)
{
	for (size_t i = 0; i < base->count; i++)
		if (!path_rules_covering(own, base->rules[i].path))
			remarks_add(both->gains, key, &base->rules[i].place, "%s %s", what,
			            base->rules[i].path);
}

static void gains_in_taint(const struct comparison *both, const struct policy_taint *base,
                           const struct policy_taint *own)
{
	const char *key = "detect.taint";

	if (!response_covers(own->response, base->response))
		remarks_add(
			both->gains, key, &base->place,
			"hold private data and untrusted content without meeting the response %s",
			response_name(base->response));
	if (base->starts_with & ~own->starts_with)
		remarks_add(both->gains, key, &base->place, "start with fewer labels");
	gain_unwatched(both, key, "read, without the label private,", &base->private_files,
	               &own->private_files);
	gain_unwatched(both, key, "read, without the label untrusted,", &base->untrusted_files,
	               &own->untrusted_files);
}

static void gains_in_honeytokens(const struct comparison *both,
                                 const struct policy_honeytokens *base,
                                 const struct policy_honeytokens *own)
{
	const char *key = "detect.honeytokens";

	if (!response_covers(own->response, base->response) ||
	    !response_covers(own->on_open, base->on_open))
		remarks_add(both->gains, key, &base->place,
		            "open or use a honeytoken with a milder response");
	gain_unwatched(both, key, "find no honeytoken in the file", &base->files, &own->files);
	gain_unwatched(both, key, "find no honeytoken in the variable", &base->variables,
	               &own->variables);
}

void gains_in_detect(const struct comparison *both)
{
	const struct policy_detect *base = &both->base->detect, *own = &both->policy->detect;

	gains_in_rules(both);
	if (base->taint)
		gains_in_taint(both, base->taint, own->taint ?: &(struct policy_taint){});
	if (base->honeytokens)
		gains_in_honeytokens(both, base->honeytokens,
		                     own->honeytokens ?: &(struct policy_honeytokens){});
}
