/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The agent: it loads the kernel programs, answers the API, hands runs to supervisors, chains their
 * events into the log, and cleans up after any that die. It parses nothing of a workload's.
 */
#pragma once

#include <fcntl.h>
#include <string.h>
#include <sys/queue.h>

#include "agent/api/channel.h"
#include "agent/audit/notes.h"
#include "agent/audit/spool.h"
#include "agent/cgroup/cgroup.h"
#include "agent/daemon/actions.h"
#include "agent/daemon/chains.h"
#include "agent/daemon/config.h"
#include "agent/daemon/gpu_sweep.h"
#include "agent/daemon/monitoring.h"
#include "agent/daemon/overview.h"
#include "agent/daemon/peer.h"
#include "agent/daemon/pools.h"
#include "agent/daemon/shipping.h"
#include "agent/daemon/storage.h"
#include "agent/enforce/programs.h"
#include "agent/fleet/member.h"
#include "agent/pod/agent_side.h"
#include "agent/sandbox/record.h"

#define LABEL_MAX 128

struct client {
	struct watch watch;
	LIST_ENTRY(client) link;
	struct channel channel;
	struct peer peer;
	bool asked;                      /* it has made its one request */
	Corpoclaw__SandboxList *awaited; /* `kill`: answered once these have ended */
	bool awaits_stop;
	Corpoclaw__EraseRequest *erasure; /* until it is answered */
	enum erasure_step erasure_step;
	uint64_t erasure_count;
};

/* A supervisor, as the agent knows it. */
struct ward {
	struct watch watch;
	TAILQ_ENTRY(ward) link;
	char id[SANDBOX_ID_LENGTH + 1];
	int dir;
	char *adopted_pins; /* of the agent that started it, which may be another build */
	struct channel channel;
	struct spool_reader *spool;
	Corpoclaw__SandboxInfo *info; /* NULL in a spare */
	uint64_t announced;           /* events to acknowledge once they are in the log, or 0 */
	bool ahead;                   /* made before any run asked for it */
	bool for_pod;
	bool dismissed; /* a spare that was told to go */
	bool doomed;    /* told to end its sandbox */
	bool ended;
	bool staying;
	struct pooled pooled;
	struct last_look look;
};

/* Times are on CLOCK_MONOTONIC. */
struct sealing {
	struct sealer *sealer;
	bool failing;
	uint64_t behind_since; /* 0 while every event is signed */
	uint64_t tried_at;
	uint64_t due_at;
};

struct daemon {
	const char *state_dir;
	struct config config;
	bool on_demand;
	bool leaving;
	bool impatient;
	char *stopped_by;

	int state_fd;
	int sandboxes_fd;
	int lock_fd;
	int epoll_fd;
	int listen_fd;
	int signal_fd;
	int mounts_fd;
	struct buffer mounts; /* as they were when the spares were made */

	struct log *log;
	struct sealing sealing;
	struct shipping shipping;
	struct storage storage;
	struct actions actions;
	struct monitoring monitoring;
	struct overview overview;
	struct pools pools;
	struct chains chains;
	struct member member;
	struct patrol patrol;
	struct gpu_sweep gpu_sweep;
	struct net_host *network;
	struct cgroup cgroup;
	char *pins_root;
	struct programs programs;

	LIST_HEAD(, client) clients;
	TAILQ_HEAD(ward_list, ward) wards; /* oldest first */
	uint64_t layer_bytes;              /* what the last run wanted, and so what spares get */
	bool backlog;                      /* some spool has events that the log lacks */
	bool unrecovered;                  /* some sandbox's folder could not be cleaned up */

	/* Times on CLOCK_MONOTONIC; 0 when nothing is due. */
	uint64_t commit_at;
	uint64_t refill_at;
	uint64_t repair_at;
	uint64_t idle_at;
};

#define DAEMON_INIT              \
	{ .state_fd = -1,        \
	  .sandboxes_fd = -1,    \
	  .lock_fd = -1,         \
	  .epoll_fd = -1,        \
	  .listen_fd = -1,       \
	  .signal_fd = -1,       \
	  .patrol = PATROL_INIT, \
	  .mounts_fd = -1 }

/* lifecycle.c. -EALREADY if another agent serves this state directory. */
int daemon_open(struct daemon *daemon, struct error *err);
/* Undoes all that no running sandbox needs. After a failed daemon_open() too. */
void daemon_close(struct daemon *daemon);

/* daemon.c */
int daemon_run(struct daemon *daemon, struct error *err);
void daemon_watch(struct daemon *daemon, struct watch *watch, const struct channel *channel);
void daemon_unwatch(struct daemon *daemon, struct channel *channel);
/* Stops taking calls. The loop ends once only running sandboxes are left. Takes `actor`. */
void daemon_leave(struct daemon *daemon, char *actor);
void daemon_note(struct daemon *daemon, const char *action, const char *detail, const char *actor);
void daemon_log_action(struct daemon *daemon, const Corpoclaw__AdminAction *action);
/* Logs an event that is whole already, such as one of a sandbox that is gone. */
void daemon_log_event(struct daemon *daemon, const Corpoclaw__Event *event);
void daemon_complain(const char *format, ...) _printf_(1, 2);

/* sealing.c. Signs and commits all that was appended. */
int daemon_checkpoint(struct daemon *daemon, struct error *err);
int sealing_open(struct daemon *daemon, struct error *err);
void sealing_tick(struct daemon *daemon, uint64_t now);
int sealing_serve(struct daemon *daemon, const struct peer *peer,
                  const Corpoclaw__CheckpointRequest *request, struct error *err);
/* Signs one last time. */
void sealing_close(struct daemon *daemon);

/* reload.c. A refusal is the caller's to log. The caller frees the reply. */
int daemon_reload(struct daemon *daemon, uid_t caller, const char *actor, Corpoclaw__Reply **out,
                  struct error *err);

/* clients.c and sandbox_requests.c */
void clients_accept(struct daemon *daemon);
void client_free(struct daemon *daemon, struct client *client);
/* The connection closes once the reply is out, so the client may be gone after either. */
void client_answer(struct daemon *daemon, struct client *client, const Corpoclaw__Reply *reply);
/* Also logs it. */
void client_refuse(struct daemon *daemon, struct client *client, const char *action,
                   const char *message);
/* The caller's one running sandbox whose id has that start, or NULL. */
struct ward *client_choose_ward(struct daemon *daemon, const struct client *client, char *start,
                                struct error *err);
/* Sends the order with the client's connection. After a success the client is gone. */
int client_hand_to_ward(struct daemon *daemon, struct client *client, struct ward *ward,
                        Corpoclaw__Order *order, struct error *err);
void clients_settle_kills(struct daemon *daemon);
/* `warning` may be NULL. */
void clients_close_all(struct daemon *daemon, const char *warning);

struct approval_listing {
	Corpoclaw__ApprovalList list;
	size_t size;
};

/* approvals.c. After a success the client may be gone. */
int approvals_serve(struct daemon *daemon, struct client *client, const Corpoclaw__Request *request,
                    struct error *err);
/* For the questions that a dead supervisor left open. */
void approvals_spool_abandoned(struct spool_writer *spool, const struct ward *ward);
/* Copies the event, or past a limit only counts it. */
void approval_listing_add(struct approval_listing *listing, const Corpoclaw__Event *event);
/* dead_letters.c. After a success the client is gone. */
int dead_letters_serve(struct daemon *daemon, struct client *client,
                       const Corpoclaw__DeadLetters *wanted, bool sees_all, struct error *err);

/* credentials.c. After a success the client may be gone. */
int credentials_serve(struct daemon *daemon, struct client *client,
                      const Corpoclaw__Request *request, struct error *err);
/* For a run of `owner`'s, on behalf of `user`. */
void credentials_list_rights(const struct daemon *daemon, const struct peer *owner,
                             const char *user, const char *tenant, struct strings *caveats);

/* admission.c: checks a run, and says as whom it happens. The caller frees the order. */
int admission_check(const struct daemon *daemon, const struct peer *peer,
                    Corpoclaw__RunRequest *request, Corpoclaw__Order **out, struct error *err);

/* That a name is short, and safe to show. */
int admission_check_label(const char *what, const char *label, size_t most, struct error *err);
int admission_check_policy(const Corpoclaw__PolicyInput *policy, struct error *err);

/* adoption.c */
int wards_adopt(struct daemon *daemon, struct error *err);
/* Removes the pins of other builds that no adopted sandbox uses any more. */
void wards_prune_pins(struct daemon *daemon);

/* spares.c */
/* Takes `client_fd` if it succeeds. */
int wards_assign(struct daemon *daemon, Corpoclaw__Order *order, int *client_fd, struct error *err);
/* Finds another supervisor for a run that a pooled one has given back. `assign` may be NULL. */
void ward_take_back(struct daemon *daemon, struct ward *ward, Corpoclaw__Assign *assign);
/* A new supervisor: a spare, if `place` is NULL. */
int ward_create(struct daemon *daemon, bool ahead, Corpoclaw__PoolPlace *place, struct ward **out,
                struct error *err);
void wards_refill(struct daemon *daemon);
void wards_dismiss(struct daemon *daemon, bool spares_only);

/* wards.c */
struct ward *ward_new(struct daemon *daemon);
/* Copies `info`, which is NULL for a supervisor without a run. */
void ward_set_info(struct ward *ward, const Corpoclaw__SandboxInfo *info);
/* Cleans up after a supervisor that is gone, and frees the ward. */
void ward_bury(struct daemon *daemon, struct ward *ward);
bool wards_any_running(const struct daemon *daemon);
/* Takes `client_fd`, if there is one. -EBUSY while an earlier one is still on its way. */
int ward_send(struct daemon *daemon, struct ward *ward, const Corpoclaw__Order *order,
              int *client_fd);
void ward_kill(struct daemon *daemon, struct ward *ward, const char *actor);
/* Brings a batch of its events into the log. Returns how many, or an error. */
int ward_drain(struct daemon *daemon, struct ward *ward);
void ward_free(struct daemon *daemon, struct ward *ward);

static inline bool ward_is_running(const struct ward *ward)
{
	return ward->info && !ward->ended;
}

/* spawn.c: makes the folder and starts the supervisor, connected on ward->channel. */
int ward_spawn(struct daemon *daemon, struct ward *ward, Corpoclaw__PoolPlace *place,
               struct error *err);
/* aftermath.c: once its supervisor is gone, by exit or by crash. */
int ward_clean_up(struct daemon *daemon, struct ward *ward, struct error *err);
