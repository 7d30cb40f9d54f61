/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/report/findings.h"

#include "agent/report/accesses.h"
#include "agent/report/activity.h"
#include "agent/report/attestations.h"
#include "agent/report/sandboxes.h"
#include "agent/report/timeline.h"
#include "agent/report/topics.h"
#include "agent/report/verdict.h"
#include "base/alloc.h"

struct findings {
	const struct log_filter *scope;
	struct topic_counts topics;
	struct sandboxes sandboxes;
	struct accesses accesses;
	struct attestations attestations;
	struct timeline timeline;
	struct activity activity;
	uint64_t lost_events;
	uint64_t first_in_tenant, last_in_tenant;
};

struct findings *findings_new(const struct log_filter *scope)
{
	struct findings *findings = xcalloc(1, sizeof(*findings));

	findings->scope = scope;
	sandboxes_init(&findings->sandboxes, scope->sandbox);
	return findings;
}

void findings_add(struct findings *findings, const struct log_record *record,
                  const Corpoclaw__Event *event)
{
	uint64_t topics = topics_of(record, event);
	json_auto_t *attested = event->type_case == CORPOCLAW__EVENT__TYPE_ATTESTATION
	                                ? attestations_add(&findings->attestations, record, event)
	                                : NULL;

	topics_count(&findings->topics, topics, record->fields.sequence);
	sandboxes_add(&findings->sandboxes, topics, record, event, attested);
	accesses_add(&findings->accesses, record, event);
	timeline_add(&findings->timeline, topics, record, event);
	activity_add(&findings->activity, event->time_ns,
	             topics & (TOPICS_DENIED | TOPIC(LET_THROUGH)));
	if (topics & TOPIC(LOSS))
		findings->lost_events +=
			MIN(event->loss->count, UINT64_MAX - findings->lost_events);
	findings->first_in_tenant = findings->first_in_tenant ?: record->fields.tenant_sequence;
	findings->last_in_tenant = record->fields.tenant_sequence;
}

json_t *scope_to_json(const struct log_filter *scope)
{
	return json_pack("{so* so* so* so* so*}", "sandbox",
	                 scope->sandbox ? fact_text(scope->sandbox) : NULL, "task",
	                 scope->task ? fact_text(scope->task) : NULL, "tenant",
	                 scope->tenant ? fact_text(scope->tenant) : NULL, "since",
	                 scope->since_ns ? fact_time(scope->since_ns) : NULL, "until",
	                 scope->until_ns ? fact_time(scope->until_ns) : NULL);
}

static void tell_tenant_run(const struct findings *findings, json_t *numbering)
{
	uint64_t span = findings->last_in_tenant - findings->first_in_tenant + 1;

	if (!findings->scope->tenant || span != findings->topics.counts[TOPIC_RECORD])
		return;
	fact_add(numbering, "tenant_first", findings->first_in_tenant);
	fact_add(numbering, "tenant_last", findings->last_in_tenant);
}

json_t *findings_conclude(struct findings *findings, json_t *verification)
{
	json_t *all = json_pack("{si so so}", "version", FINDINGS_VERSION, "scope",
	                        scope_to_json(findings->scope), "verification", verification);

	fact_set(all, "totals", topics_to_json(&findings->topics));
	fact_add(all, "lost_events", findings->lost_events);
	sandboxes_tell(&findings->sandboxes, all);
	tell_tenant_run(findings, fact_at(all, "numbering"));
	accesses_tell(&findings->accesses, all);
	attestations_tell(&findings->attestations, all);
	fact_set(all, "activity", activity_to_json(&findings->activity));
	fact_set(all, "timeline", timeline_to_json(&findings->timeline));
	verdict_tell(all);
	return all;
}

void findings_free(struct findings *findings)
{
	sandboxes_free(&findings->sandboxes);
	accesses_free(&findings->accesses);
	attestations_free(&findings->attestations);
	timeline_free(&findings->timeline);
	free(findings);
}
