/* SPDX-License-Identifier: Apache-2.0 */
/* The keys under `detect`. What a file extends can be made stricter, never milder. */
#include "policy-compiler/detect_rule.h"
#include "policy-compiler/node.h"
#include "policy-compiler/taint.h"

static const struct word responses[] = {
	[RESPONSE_ALERT] = { "alert", RESPONSE_ALERT },
	[RESPONSE_NARROW] = { "narrow", RESPONSE_NARROW },
	[RESPONSE_FREEZE] = { "freeze", RESPONSE_FREEZE },
	[RESPONSE_KILL] = { "kill", RESPONSE_KILL },
	{},
};

const char *response_name(enum response response)
{
	return response == RESPONSE_NARROW_AND_FREEZE ? "narrow+freeze" : responses[response].text;
}

bool response_covers(enum response own, enum response other)
{
	return own == other || own == RESPONSE_KILL || other == RESPONSE_ALERT ||
	       (own == RESPONSE_NARROW_AND_FREEZE && other != RESPONSE_KILL);
}

enum response response_join(enum response one, enum response other)
{
	if (response_covers(one, other))
		return one;
	return response_covers(other, one) ? other : RESPONSE_NARROW_AND_FREEZE;
}

enum response node_response(struct draft *draft, const struct node *node, enum response absent)
{
	return node_word(draft, node, "'response'", responses, absent);
}

void draft_read_detect(struct draft *draft, const struct node *node)
{
	const struct node *detectors[DETECTOR_COUNT] = {}, *taint = NULL, *honeytokens = NULL;
	const struct field fields[] = {
		{ "credential_sweep", &detectors[DETECTOR_CREDENTIAL_SWEEP] },
		{ "mass_deletion", &detectors[DETECTOR_MASS_DELETION] },
		{ "archive_upload", &detectors[DETECTOR_ARCHIVE_UPLOAD] },
		{ "volume", &detectors[DETECTOR_VOLUME] },
		{ "lineage", &detectors[DETECTOR_LINEAGE] },
		{ "taint", &taint },
		{ "honeytokens", &honeytokens },
		{},
	};

	node_fields(draft, node, "'detect'", fields);
	for (enum detector detector = 0; detector < DETECTOR_COUNT; detector++)
		draft_read_detector(draft, detector, detectors[detector]);
	draft_read_taint(draft, taint);
	draft_read_honeytokens(draft, honeytokens);
}
