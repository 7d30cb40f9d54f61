/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What follows a supervisor's end. One that exited leaves only events and an empty folder. One that
 * crashed, or lost power, may leave a running sandbox, whose work is then quarantined.
 */
#include "agent/daemon/daemon.h"
#include "agent/daemon/visits.h"
#include "agent/enforce/enforcer.h"
#include "agent/enforce/ledger.h"
#include "agent/enforce/remains.h"
#include "base/alloc.h"
#include "base/file.h"
#include "schemas/address_text.h"

static int drain_all(struct daemon *daemon, struct ward *ward, struct error *err)
{
	int r = 1;

	while (ward->spool && r > 0)
		r = spool_reader_drain(ward->spool, daemon->log, err);
	return MIN(r, 0) ?: log_flush(daemon->log, err);
}

/* Another build's maps may be laid out otherwise; they go when its pins do. */
static bool has_our_maps(const struct daemon *daemon, const Corpoclaw__SandboxRecord *record)
{
	return record && !strcmp(record->pins, daemon->programs.directory);
}

static void remove_from_kernel(const struct daemon *daemon, const Corpoclaw__SandboxRecord *record)
{
	if (has_our_maps(daemon, record))
		enforcer_remove_orphan(record->pins, record->slot, record->ifindex,
		                       record->cgroup_id);
	else if (record)
		net_link_remove_orphan(record->slot, record->ifindex);
}

/* Returns how many records the spool had. */
static uint64_t spool_death(struct spool_writer *spool, const struct ward *ward)
{
	Corpoclaw__Event event = record_event(ward->info);

	event.type_case = CORPOCLAW__EVENT__TYPE_AGENT;
	event.agent = AGENT_NOTE(.action = "orphan", .detail = "the supervisor died");
	spool_writer_append(spool, &event);
	return event.sandbox_sequence - 1;
}

static void spool_loss(struct spool_writer *spool, const struct ward *ward, uint64_t count)
{
	Corpoclaw__Event event = record_event(ward->info);

	event.type_case = CORPOCLAW__EVENT__TYPE_LOSS;
	event.loss = EVENTS_LOST("supervisor", count);
	spool_writer_append(spool, &event);
}

static void spool_kill(struct spool_writer *spool, const struct ward *ward,
                       const struct kernel_report *report)
{
	const struct kernel_event *cause = &report->event;
	Corpoclaw__Decision decision = CORPOCLAW__DECISION__INIT;
	Corpoclaw__Event event = record_event(ward->info);
	Corpoclaw__Kill kill = CORPOCLAW__KILL__INIT;
	_cleanup_free_ char *attempt = NULL;

	if (report_is_flow(report))
		attempt = xasprintf("reach %s on port %u",
		                    address_format(&cause->flow.key.remote).text,
		                    cause->flow.key.remote_port);
	decision.verdict = CORPOCLAW__VERDICT__VERDICT_KILL;
	decision.reason = (char *)reason_word(cause->reason);
	kill.decision = &decision;
	kill.attempt = attempt ?: "";
	event.type_case = CORPOCLAW__EVENT__TYPE_KILL;
	event.kill = &kill;
	spool_writer_append(spool, &event);
}

/* A writer takes a torn record for one lost event. The ledger knows better. */
static int open_spool(const struct ward *ward, const struct remains *remains,
                      struct spool_writer **out, struct error *err)
{
	int r = spool_writer_open(ward->dir, out, err);

	if (r < 0 || !remains->ledger.events)
		return r;
	spool_writer_close(*out);
	return spool_writer_open(ward->dir, out, err);
}

static int log_orphan(struct daemon *daemon, struct ward *ward, const struct remains *remains,
                      const struct workspace_outcome *outcome, struct error *err)
{
	Corpoclaw__WorkspaceOutcome workspace = workspace_message(outcome);
	Corpoclaw__SandboxStop stop = CORPOCLAW__SANDBOX_STOP__INIT;
	Corpoclaw__Event event = record_event(ward->info);
	struct spool_writer *spool;
	int r = open_spool(ward, remains, &spool, err);
	uint64_t missing;

	if (r < 0)
		return r;
	missing = ledger_missing(&remains->ledger, spool_death(spool, ward));
	if (missing)
		spool_loss(spool, ward, missing);
	if (remains->violated)
		spool_kill(spool, ward, &remains->cause);
	approvals_spool_abandoned(spool, ward);
	stop.policy_digest = ward->info->policy_digest;
	stop.exit_status = STATUS_KILLED;
	stop.reason = "orphaned";
	stop.error = remains->ledger.events && !remains->ledger.has_sensor
	                     ? "the supervisor died"
	                     : "the supervisor died, and its last events may be missing";
	stop.workspace = &workspace;
	event.type_case = CORPOCLAW__EVENT__TYPE_STOP;
	event.stop = &stop;
	spool_writer_append(spool, &event);
	r = spool_writer_flush(spool, err);
	spool_writer_close(spool);
	visits_note_orphan(daemon, ward);
	return r ?: drain_all(daemon, ward, err);
}

int ward_clean_up(struct daemon *daemon, struct ward *ward, struct error *err)
{
	_cleanup_free_ char *path =
		xasprintf("%s/" SANDBOXES_FOLDER "/%s", daemon->state_dir, ward->id);
	_cleanup_message_ Corpoclaw__SandboxRecord *record = record_read(ward->dir);
	_cleanup_(cgroup_free) struct cgroup cgroup = {};
	struct workspace_outcome outcome = {};
	struct remains remains = {};
	bool in_kernel;
	int r;

	if (record)
		cgroup_from_paths(record->cgroups, record->n_cgroups, &cgroup);
	else
		cgroup_child(&daemon->cgroup, ward->id, &cgroup);
	/* A supervisor removes its cgroup last, and no cgroup outlasts a reboot. */
	in_kernel = access(cgroup.paths[CGROUP_UNIFIED], F_OK) == 0;
	r = in_kernel ? cgroup_kill(&cgroup, err) : 0;
	if (!r && in_kernel && has_our_maps(daemon, record))
		remains = remains_collect(record->pins, record->slot, record->cgroup_id);
	if (in_kernel && record && record->pod && record->info)
		pods_end_orphan(daemon, record, remains.violated);
	r = r ?: drain_all(daemon, ward, err);
	if (!r && faccessat(ward->dir, LAYER_IMAGE, F_OK, 0) == 0) {
		r = workspace_recover(daemon->state_dir, path, ward->id, &outcome, err);
		buffer_free(&outcome.report);
	}
	if (!r && ward->info && ward->spool && spool_reader_saw_start(ward->spool) &&
	    !spool_reader_saw_stop(ward->spool))
		r = log_orphan(daemon, ward, &remains, &outcome, err);
	if (r < 0)
		return r;

	/* Until now the rules were needed, and then the ledger and the latch, by any agent. */
	if (in_kernel)
		remove_from_kernel(daemon, record);
	cgroup_remove(&cgroup);
	r = file_remove_tree(daemon->sandboxes_fd, ward->id);
	return r < 0 ? error_errno(err, r, "cannot remove %s", path) : 0;
}
