/* SPDX-License-Identifier: Apache-2.0 */
/* With private data, untrusted input and an open channel, planted text can have the data sent. */
#include "base/alloc.h"
#include "policy-compiler/destination.h"
#include "policy-compiler/evaluate.h"
#include "policy-compiler/labelled.h"
#include "policy-compiler/phases.h"
#include "policy-compiler/range.h"
#include "policy-compiler/review/exposure.h"
#include "policy-compiler/review/shared_hosts.h"
#include "policy-compiler/services.h"
#include "policy-compiler/taint.h"

/* A public range with more addresses than this is not one party's servers. */
#define ONE_PARTYS_BITS 12

static bool is_wide(const struct egress_rule *rule)
{
	return !rule->name && !range_is_private(rule) &&
	       rule->prefix_bits < ADDRESS_BITS - ONE_PARTYS_BITS;
}

static char *name_of(const struct egress_rule *rule)
{
	struct buffer text = {};

	destination_describe(rule, &text);
	return buffer_take(&text);
}

static char *find_labelled(const struct policy *policy, unsigned int label)
{
	const struct policy_taint *taint = policy->detect.taint ?: &(struct policy_taint){};
	const struct path_rules *files =
		label == LABEL_PRIVATE ? &taint->private_files : &taint->untrusted_files;

	if (files->count)
		return words_for_path(files->rules->path);
	for (size_t i = 0; i < policy->labelled_count; i++)
		if (policy->labelled[i].labels & label)
			return name_of(&policy->labelled[i].destination);
	return taint->starts_with & label ? xstrdup("what it starts with") : NULL;
}

/* A source that taint does not know of. */
static char *find_unlabelled_input(const struct policy *policy)
{
	if (policy->settings.egress_action == ACTION_AUDIT)
		return xstrdup("any public address");
	for (size_t i = 0; i < policy->egress_count; i++) {
		const struct egress_rule *rule = &policy->egress[i];

		if (is_wide(rule) || (host_serves_strangers(rule->name) &&
		                      !(policy_name_labels(policy, rule->name) & LABEL_UNTRUSTED)))
			return name_of(rule);
	}
	return NULL;
}

/* With labels the author has said that a leak matters, so there any unbrokered rule counts. */
static char *find_channel(const struct policy *policy, bool labelled, bool narrowed,
                          struct policy_place *place)
{
	for (size_t i = 0; i < policy->egress_count; i++) {
		const struct egress_rule *rule = &policy->egress[i];

		if (policy_rule_is_brokered(rule) || rule->proxy ||
		    (narrowed && !rule->stays_open) ||
		    !(is_wide(rule) || host_upload_risk(rule->name) || (labelled && !narrowed)))
			continue;
		*place = rule->place;
		return name_of(rule);
	}
	if (narrowed)
		return NULL;
	if (policy->published_count) {
		*place = policy->published->place;
		return xasprintf("the published port %u", policy->published->port);
	}
	if (policy->services.count) {
		*place = policy->services.entries->place;
		return xasprintf("the clients of '%s'", policy->services.entries->name);
	}
	return policy->settings.egress_action == ACTION_AUDIT ? xstrdup("audit mode") : NULL;
}

/* What came in during an earlier phase is still there. */
static char *find_input(const struct policy *stage, char *(*find)(const struct policy *))
{
	const struct policy *whole = policy_whole(stage);
	char *found = NULL;

	for (size_t i = 0; !found && i < policy_stage_count(whole); i++) {
		found = find(policy_stage(whole, i));
		if (policy_stage(whole, i) == stage)
			break;
	}
	return found;
}

void warn_of_exfiltration(const struct policy *policy, struct remarks *out)
{
	const struct policy_taint *taint = policy->detect.taint;
	_cleanup_free_ char *private = find_labelled(policy_whole(policy), LABEL_PRIVATE);
	_cleanup_free_ char *labelled = find_labelled(policy_whole(policy), LABEL_UNTRUSTED);
	_cleanup_free_ char *unlabelled = find_input(policy, find_unlabelled_input),
			    *channel = NULL;
	enum response response = private && labelled && taint ? taint->response : RESPONSE_ALERT;
	struct policy_place place = { policy->path, 1, 1 };

	if (unlabelled && !(taint && taint->starts_with & LABEL_UNTRUSTED))
		response = RESPONSE_ALERT;
	if ((!labelled && !unlabelled) || response_covers(response, RESPONSE_FREEZE))
		return;
	channel = find_channel(policy, private && labelled, response == RESPONSE_NARROW, &place);
	if (channel)
		remarks_add(
			out, "exfiltration", &place,
			"private data (%s), untrusted input (%s) and an open channel (%s) meet, so "
			"planted text can have the data sent out; give the channel a 'broker', "
			"move it to another phase, or close it with 'detect.taint'",
			private ?: "the workspace", unlabelled ?: labelled, channel);
}
