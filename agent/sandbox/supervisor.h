/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The process that looks after one sandbox. It is made ahead, with a slot ready; it is then given a
 * client, starts the command, watches it and ends it. It needs no agent after the hand-over.
 */
#pragma once

#include <fcntl.h>
#include <string.h>

#include "agent/api/channel.h"
#include "agent/approval/asks.h"
#include "agent/audit/spool.h"
#include "agent/broker/tool_servers.h"
#include "agent/detect/honeytokens.h"
#include "agent/detect/live.h"
#include "agent/detect/taint.h"
#include "agent/enforce/event_ring.h"
#include "agent/enforce/ledger.h"
#include "agent/identity/keeper.h"
#include "agent/image/image.h"
#include "agent/ingress/ingress.h"
#include "agent/redact/redact.h"
#include "agent/rootfs/rootfs.h"
#include "agent/sandbox/attempts.h"
#include "agent/sandbox/confidential.h"
#include "agent/sandbox/extras.h"
#include "agent/sandbox/file_rules.h"
#include "agent/sandbox/gpus.h"
#include "agent/sandbox/lookups.h"
#include "agent/sandbox/machine.h"
#include "agent/sandbox/phases.h"
#include "agent/sandbox/record.h"
#include "agent/sandbox/slot.h"
#include "agent/sensor/patience.h"
#include "agent/sensor/sensor.h"
#include "agent/workspace/workspace.h"

enum ending {
	ENDING_NONE,
	ENDING_EXIT,
	ENDING_VIOLATION,
	ENDING_OPERATOR,
	ENDING_TIME,
	ENDING_HANGUP,
	ENDING_MEMORY,
	ENDING_ERROR,
};

enum loss_source {
	LOSS_KERNEL,
	LOSS_SENSOR,
	LOSS_RATE,
	LOSS_SOURCE_COUNT,
};

enum freeze_cause {
	FROZEN_FOR_DISK = 1 << 0,
	FROZEN_FOR_ANSWER = 1 << 1,
};

/* What a supervisor knows of the sensor in its virtual machine. */
struct guest_watch {
	struct buffer rules;
	struct patience patience;
	uint64_t next_look_ns;
	bool has_spoken;
	bool said_farewell;
	bool has_status; /* the runtime has given the command's */
};

struct supervisor {
	struct slot slot;
	int signal_fd;

	struct channel agent;             /* closed while there is none */
	Corpoclaw__Order *deferred_order; /* it came during supervisor_await_log() */
	struct spool_writer *spool;
	uint64_t spooled, flushed, announced, logged; /* counts of records */
	uint64_t last_sequence;                       /* of those that the spool took */
	uint64_t events_spooled;                      /* what they stand for: a loss, for many */
	bool in_ledger;                               /* the kernel has counted the event at hand */

	/* The run. */
	struct channel client;
	Corpoclaw__Order *assignment;
	const Corpoclaw__RunRequest *request;
	const Corpoclaw__Account *account;
	Corpoclaw__SandboxInfo info;
	struct identity user;
	struct policy *policy; /* with phases, the present one's */
	struct policy *first_policy;
	const struct policy *previous_policy; /* or NULL */
	struct policy *shadow;                /* the bundle's candidate, or NULL */
	const struct corpoclaw_plugin *plugin;
	struct corpoclaw_sandbox *sandbox;
	struct corpoclaw_spec spec;
	struct machine machine;
	struct confidential confidential;
	struct borrowed_gpus gpus;
	struct pod *pod; /* or NULL; see agent/pod/pod.h */
	struct image image;
	struct workspace_options workspace_options;
	struct workspace *workspace;
	struct rootfs rootfs;
	struct file_rules files;
	struct watching watching;
	struct taint taint;
	struct honeytokens honeytokens;
	struct strings policy_files; /* those in the workspace */
	struct strings argv;
	struct strings environment;
	struct redactor redactor;
	Corpoclaw__SandboxInfo *redacted_info; /* or NULL; `info` has its arguments */
	struct svid_keeper svid;
	struct lookups lookups;
	struct ingress ingress;
	struct service_client *service_client; /* these two may be NULL; see agent/service */
	struct service_server *service_server;
	struct tool_servers tool_servers;
	bool follows_narrowing;     /* it has done its part in that */
	struct broker_link *broker; /* or NULL; see agent/broker/broker.h */
	struct extras extras;
	struct carried *carried; /* for each of the policy's states; see agent/kept/carry.h */
	struct sensor sensor;
	struct guest_watch guest;
	struct attempts attempts;
	struct live_detection detection;
	struct responses responses;
	unsigned int frozen_for;     /* enum freeze_cause */
	struct approvals *approvals; /* NULL until the first question */
	struct asks *asks;           /* the same, of those for a destination */
	struct phase_progress phases;
	Corpoclaw__Mechanism **mechanisms;
	size_t mechanism_count;
	uint64_t pids_limit;
	int client_stdio[3];
	struct error refusal; /* why the plugin was not let go ahead */
	bool explained;       /* that was all that the client asked for */
	bool started;         /* the start is in the log */
	uint64_t started_ns;

	struct event_ring ring;

	uint64_t refusals_paid_until_ns;
	uint64_t losses_held[LOSS_SOURCE_COUNT];
	uint64_t skipped_since_ns;
	bool disk_full;
	bool saw_init;
	struct strings notices;
	struct kernel_report last_told;

	enum ending ending;
	/*
	 * The command has exited, and the ending is put off until its freezes are answered. Only
	 * the client, signals and the agent are heard, and nothing may start or change.
	 */
	bool lingers;
	uint64_t emptied_ns; /* when its last process was gone, or 0 */
	int exit_status;
	char *killed_by;
	struct error failure;
};

/* What kind of sandbox it is. */

/* The workload makes its calls to the host's kernel. */
static inline bool supervisor_sees_calls(const struct supervisor *supervisor)
{
	return supervisor->plugin->flags & CORPOCLAW_SHARES_HOST_KERNEL;
}

/* And there BPF LSM judges them. */
static inline bool supervisor_has_lsm(const struct supervisor *supervisor)
{
	return supervisor_sees_calls(supervisor) && enforcer_has_lsm(supervisor->slot.enforcer);
}

static inline bool supervisor_is_machine(const struct supervisor *supervisor)
{
	return supervisor->plugin->flags & CORPOCLAW_IS_MACHINE;
}

/* A virtual machine that another program boots, as Kata does. */
static inline bool supervisor_is_hosted_machine(const struct supervisor *supervisor)
{
	return supervisor->plugin->flags & CORPOCLAW_IS_HOSTED_MACHINE;
}

/* A confidential guest. */
static inline bool supervisor_is_sealed(const struct supervisor *supervisor)
{
	return supervisor->confidential.protection.kind;
}

/* The run whose machine becomes a template's snapshot. */
static inline bool supervisor_is_warm_up(const struct supervisor *supervisor)
{
	return supervisor->request->template_use == CORPOCLAW__TEMPLATE_USE__TEMPLATE_SAVE;
}

/* launch.c: from the request to a running command. */
int supervisor_launch(struct supervisor *supervisor, struct error *err);
int supervisor_compile_first(struct supervisor *supervisor, struct error *err);
int supervisor_announce(struct supervisor *supervisor, struct error *err);

/* launch_network.c */
int supervisor_start_resolver(struct supervisor *supervisor, struct error *err);
/* choose.c: sets supervisor->plugin. For `run --explain` it answers the client instead, and fails.
 */
int supervisor_choose_runtime(struct supervisor *supervisor, struct error *err);
/* start.c: the plugin's part of that. */
int supervisor_start_command(struct supervisor *supervisor, struct error *err);
/* The same for a confidential guest, which is given no command. */
int supervisor_start_sealed(struct supervisor *supervisor, struct error *err);
/* Gives the client its streams, or with --detach lets it go. */
int supervisor_tell_started(struct supervisor *supervisor, struct error *err);
/* Adds to `start` what runs and pods have in common, and writes it out. */
int supervisor_log_start(struct supervisor *supervisor, Corpoclaw__SandboxStart start,
                         struct error *err);
/* The part of the spec that needs no request. */
void supervisor_describe_slot(struct supervisor *supervisor);
/* watch.c: returns once supervisor->ending is set. */
void supervisor_watch(struct supervisor *supervisor);
/* After the command's exit, while a freeze is unanswered. The sandbox may yet end otherwise. */
void supervisor_await_answers(struct supervisor *supervisor);
/* The first call decides why the sandbox ends, though a latched violation outranks all. */
void supervisor_end(struct supervisor *supervisor, enum ending ending);
/* finish.c: stage two of the kill, the workspace, the last events and the client's answer. */
void supervisor_finish(struct supervisor *supervisor);

/* kill_story.c: logs the `kill` event, and appends what the user is told of it. */
void supervisor_log_kill(struct supervisor *supervisor, struct buffer *report);

/* machine.c: for a plugin that boots a virtual machine. The first two do nothing for another. */
int supervisor_plan_machine(struct supervisor *supervisor, struct error *err);
int supervisor_boot_machine(struct supervisor *supervisor, struct error *err);
/* Both, in a supervisor that has no request yet. */
int supervisor_boot_pooled(struct supervisor *supervisor, const char *template, const char *tenant,
                           struct error *err);
int supervisor_limit_machine(struct supervisor *supervisor, uint64_t millicpus, struct error *err);
int supervisor_await_machine(struct supervisor *supervisor, struct error *err);
/* Takes the snapshot, if this is a template's warm-up and it has succeeded. */
int supervisor_save_machine(struct supervisor *supervisor, struct error *err);
/* Once the plugin's sandbox is destroyed: removes the machine's disk. */
void supervisor_close_machine(struct supervisor *supervisor);
/* machine_spec.c */
const char *supervisor_root_image(const struct supervisor *supervisor);
void supervisor_describe_machine(struct supervisor *supervisor);
void supervisor_name_machine(const struct supervisor *supervisor, Corpoclaw__SandboxStart *start);

/* policy_source.c */
int supervisor_compile(const struct supervisor *supervisor, const Corpoclaw__PolicyInput *input,
                       struct policy **out, struct error *err);
void supervisor_adopt_policy(struct supervisor *supervisor, struct policy *policy);
/* apply.c: answers the client that came with the order. */
void supervisor_apply(struct supervisor *supervisor, const Corpoclaw__Apply *order);
/* Takes the policy. `caller`, unless it is NULL, is told of a success. */
int supervisor_change_policy(struct supervisor *supervisor, struct policy *taken, const char *actor,
                             uint64_t grace_ms, struct channel *caller, struct error *err);

/* restraints.c */
/* For good: closes all egress but the rules with `stays_open`, and the published ports. */
void supervisor_narrow(struct supervisor *supervisor);
/* Responds to the budgets that have run out, and to a narrowing that the kernel has begun. */
void supervisor_follow_restraints(struct supervisor *supervisor);
/* What to change so that a flow which has run into a budget could go on. */
void supervisor_advise_on_budget(const struct supervisor *supervisor,
                                 const struct kernel_report *report, struct buffer *out);
/* Refuses a policy that would lift some of the narrowing. */
int supervisor_check_reopening(const struct supervisor *supervisor, const struct policy *policy,
                               struct error *err);

/* bundled.c */
void supervisor_follow_bundle(struct supervisor *supervisor, const Corpoclaw__BundleUpdate *update);
/* After `policy apply`: a later bundle starts from that policy. */
void supervisor_keep_own_policy(struct supervisor *supervisor, const Corpoclaw__PolicyInput *input);
/* Sets supervisor->shadow. */
void supervisor_cast_shadow(struct supervisor *supervisor);
/* As supervisor_log(), with what that would have decided. */
void supervisor_log_with_shadow(struct supervisor *supervisor, Corpoclaw__Event *event);

/* keeping.c: keeping the record when events come too fast, or the disk is full. */
/* False for one refusal too many, which is then counted in place of being logged. */
bool supervisor_may_log_refusal(struct supervisor *supervisor);
/* For events that the ledger has already. While the disk is full, their count is held back. */
void supervisor_log_loss(struct supervisor *supervisor, enum loss_source source, uint64_t count);
void supervisor_log_held_losses(struct supervisor *supervisor);
void supervisor_log(struct supervisor *supervisor, Corpoclaw__Event *event);
/* It thaws only once no cause is left. */
int supervisor_freeze(struct supervisor *supervisor, enum freeze_cause cause, bool frozen);
/* Writes the events out. Returns whether it has to be called again soon. */
bool supervisor_keep_record(struct supervisor *supervisor);

/* agent_link.c */
/* Takes a new agent's call, or its next order. Returns an order that only the caller can act on. */
Corpoclaw__Order *supervisor_hear_agent(struct supervisor *supervisor);
int supervisor_agent_fd(const struct supervisor *supervisor);
void supervisor_report(struct supervisor *supervisor, const Corpoclaw__Report *report);
/* Answers an agent that is leaving. */
void supervisor_stay(struct supervisor *supervisor);
/* Writes the events out and tells the agent. */
int supervisor_flush_log(struct supervisor *supervisor, struct error *err);
/* Waits briefly, and says whether all events have reached the log. */
bool supervisor_await_log(struct supervisor *supervisor);

/* notice.c: tells the user, once for each text. */
void supervisor_notice(struct supervisor *supervisor, const char *format, ...) _printf_(2, 3);
bool supervisor_has_said_enough(const struct supervisor *supervisor);
/* Tells them now, whatever was said before. The text is escaped already. */
void supervisor_tell(struct supervisor *supervisor, const char *text, bool final);
/* Names the long step of the launch that begins now, for a client that shows those. */
void supervisor_tell_step(struct supervisor *supervisor, const char *title);
void supervisor_reply(struct supervisor *supervisor, const Corpoclaw__Reply *reply);

/* Logs an `agent` event of this sandbox's. */
void supervisor_note(struct supervisor *supervisor, const char *action, const char *detail,
                     const char *actor);
/* The client that came with the agent's last order. caller_dismiss() sends what is queued. */
struct channel supervisor_take_caller(struct supervisor *supervisor);
void caller_dismiss(struct channel *caller);
#define _cleanup_caller_ _cleanup_(caller_dismiss)
/* Logs that a request was refused, and tells its caller why. */
void supervisor_refuse(struct supervisor *supervisor, struct channel *caller, const char *actor,
                       const struct error *err);

/* mechanisms.c */
void supervisor_add_mechanism(void *context, const char *rule, const char *mechanism,
                              const char *limitation);
/* For a rule that the policy spells out, so the user hears of any weakness too. */
void supervisor_add_asked_mechanism(struct supervisor *supervisor, const char *rule,
                                    const char *mechanism, const char *limitation);
/* Adds those that the plugin does not know of. Fails if the policy requires more than they give. */
int supervisor_settle_mechanisms(struct supervisor *supervisor, struct error *err);
void supervisor_add_egress_mechanism(struct supervisor *supervisor);
/* Names the ways around the broker that no filter can close. Also after a change of policy. */
void supervisor_add_detours(struct supervisor *supervisor);

/* vmm_guard.c: the spec's calls of these names. */
int supervisor_allow_vmm_file(void *context, int fd);
void supervisor_report_vmm_open(void *context, const char *path);

/* kernel_events.c */
int supervisor_open_ring(struct supervisor *supervisor, struct error *err);
/* Takes a bounded batch, and says whether there was any. */
bool supervisor_drain_ring(struct supervisor *supervisor);
void supervisor_record(void *context, const struct kernel_report *report);
void supervisor_log_exec(struct supervisor *supervisor, const struct exec_report *report);
/* Borrows the name. */
Corpoclaw__Process process_message(const struct process_info *info);

/* guest_events.c */
bool supervisor_has_sensor(const struct supervisor *supervisor);
/* Whether that is our own, in a virtual machine. */
bool supervisor_has_guest_sensor(const struct supervisor *supervisor);
/* Listens for the runtime's sensor, if it has one, and says in the spec what it is to report. */
int supervisor_open_sensor(struct supervisor *supervisor, struct error *err);
/* False if the deadline comes first. */
bool supervisor_await_input(int fd, uint64_t deadline_ns);
/* Takes a bounded batch. Fails if the sandbox runs on unwatched. */
int supervisor_hear_sensor(struct supervisor *supervisor, struct error *err);
/* Once the cgroup is empty: takes all that is left, which may yet latch. */
int supervisor_drain_sensor(struct supervisor *supervisor, struct error *err);

/* guest_rules.c */
void supervisor_encode_rules(const struct supervisor *supervisor, struct buffer *out);
/* The root's targets are the policy's paths, as they are written. */
void supervisor_encode_pod_rules(const struct supervisor *supervisor, struct buffer *out);

/* guest_silence.c: a sensor that falls silent is a violation. */
/* Takes note of any record from a guest's sensor. Fails if the runtime has. */
int supervisor_note_life(struct supervisor *supervisor, enum sensor_record_type type,
                         struct error *err);
/* Latches once the patience is spent. Returns how soon it has to be called again. */
uint64_t supervisor_check_life(struct supervisor *supervisor);
/* The runtime has given the command's status, which counts only when the sensor has told all. */
void supervisor_note_exit(struct supervisor *supervisor);
