/* SPDX-License-Identifier: Apache-2.0 */
/* What an agent sets up on the host as it starts, and takes down as it leaves. */
#include <signal.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "agent/api/client.h"
#include "agent/api/socket.h"
#include "agent/attach/ended.h"
#include "agent/audit/chain.h"
#include "agent/daemon/config_changes.h"
#include "agent/daemon/daemon.h"
#include "agent/enforce/pins.h"
#include "agent/net/host.h"
#include "base/alloc.h"
#include "base/file.h"

#define BOOT_FILE "boot"
#define LOCK_STEP_US 5000
#define LOCK_TRIES (120 * 1000000 / LOCK_STEP_US)

/* What root keeps here rules every sandbox, so no one else may be able to change it. */
static int open_state_dir(struct daemon *daemon, struct error *err)
{
	int r = file_make_dirs(AT_FDCWD, daemon->state_dir, 0711);
	struct stat status;

	daemon->state_fd = open(daemon->state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (daemon->state_fd < 0 || fstat(daemon->state_fd, &status) < 0)
		return error_errno(err, r ?: errno, "cannot open the state directory %s",
		                   daemon->state_dir);
	if (status.st_uid != 0 || (status.st_mode & S_IWOTH))
		return error_set(err, EPERM,
		                 "the state directory %s must belong to root, and others must not "
		                 "be able to write to it",
		                 daemon->state_dir);

	ended_prune(daemon->state_dir);
	mkdirat(daemon->state_fd, SANDBOXES_FOLDER, 0700);
	daemon->sandboxes_fd =
		openat(daemon->state_fd, SANDBOXES_FOLDER, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (daemon->sandboxes_fd < 0)
		return error_errno(err, errno, "cannot create %s/" SANDBOXES_FOLDER,
		                   daemon->state_dir);
	return 0;
}

/* A service takes over from an agent that was started on demand, and not the other way round. */
static int deal_with_rival(const struct daemon *daemon, struct error *err)
{
	_cleanup_(channel_close) struct channel channel = CHANNEL_INIT;
	Corpoclaw__StopRequest stop = CORPOCLAW__STOP_REQUEST__INIT;
	Corpoclaw__Request request = CORPOCLAW__REQUEST__INIT;
	_cleanup_message_ Corpoclaw__Reply *reply = NULL;

	if (daemon->on_demand)
		return client_connect(daemon->state_dir, &channel, err) == 0 ? -EALREADY : 0;
	stop.only_if_on_demand = true;
	request.type_case = CORPOCLAW__REQUEST__TYPE_STOP;
	request.stop = &stop;
	return client_call(daemon->state_dir, CLIENT_NEVER_START, &request, &channel, &reply,
	                   err) == -EREMOTE
	               ? -EALREADY
	               : 0;
}

/* The holder, if it does not answer, is starting or leaving. */
static int take_lock(struct daemon *daemon, struct error *err)
{
	_cleanup_close_ int fd =
		openat(daemon->state_fd, AGENT_LOCK, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

	for (int tries = 0; fd >= 0 && tries < LOCK_TRIES; tries++) {
		/* A POSIX lock, which no child inherits. */
		if (lockf(fd, F_TLOCK, 0) == 0) {
			daemon->lock_fd = TAKE_FD(fd);
			return 0;
		}
		if (deal_with_rival(daemon, err) < 0)
			return -EALREADY;
		usleep(LOCK_STEP_US);
	}
	return error_errno(err, fd < 0 ? errno : EBUSY, "cannot lock %s/" AGENT_LOCK,
	                   daemon->state_dir);
}

static int set_up_process(struct daemon *daemon, struct error *err)
{
	struct rlimit files;
	sigset_t signals;

	if (daemon->on_demand) {
		_cleanup_close_ int fd = openat(daemon->state_fd, "agent.err",
		                                O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);

		dup2(fd, STDERR_FILENO);
	}
	/* Three descriptors for each sandbox. */
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGHUP);
	sigaddset(&signals, SIGCHLD);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	signal(SIGCHLD, SIG_DFL);
	signal(SIGPIPE, SIG_IGN);
	daemon->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	daemon->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (daemon->signal_fd < 0 || daemon->epoll_fd < 0 || chdir("/") < 0)
		return error_errno(err, errno, "cannot set up the agent's process");
	return 0;
}

static int open_network(struct daemon *daemon, struct error *err)
{
	return daemon->config.pods.rules.count ? net_host_open_on_node(&daemon->network, err)
	                                       : net_host_open(&daemon->network, err);
}

static int load_kernel_side(struct daemon *daemon, struct error *err)
{
	_cleanup_close_ int cgroup = -1;
	_cleanup_free_ char *tag = NULL;
	struct stat status;
	int r;

	if (fstat(daemon->state_fd, &status) < 0)
		return error_errno(err, errno, "cannot look at %s", daemon->state_dir);
	tag = xasprintf("corpoclaw-%jx-%jx", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
	r = pins_root_open(daemon->state_dir, tag, &daemon->pins_root, err)
	            ?: cgroup_home_create(tag, &daemon->cgroup, err);
	if (r < 0)
		return r;
	cgroup = open(daemon->cgroup.paths[CGROUP_UNIFIED], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return programs_load(daemon->pins_root, cgroup, &daemon->programs, err);
}

static int listen_for_calls(struct daemon *daemon, struct error *err)
{
	daemon->mounts_fd = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
	/* Anyone may connect. What they may do then is decided by their credentials. */
	daemon->listen_fd = socket_listen_at(daemon->state_fd, AGENT_SOCKET, 0666);
	if (daemon->listen_fd < 0)
		return error_errno(err, daemon->listen_fd, "cannot listen on %s/" AGENT_SOCKET,
		                   daemon->state_dir);
	return 0;
}

/*
 * The file names this boot for as long as events may be on their way to the disk. If it names
 * another, the host went down first, and no one can count what was lost.
 */
static int mark_power_cut(struct daemon *daemon, struct error *err)
{
	_cleanup_buffer_ struct buffer now = {}, then = {};
	int r = file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", 64, &now);

	if (!r && file_read(daemon->state_fd, BOOT_FILE, 64, &then) == 0) {
		if (!strcmp(now.data, then.data))
			return 0;
		daemon_note(daemon, "gap",
		            "the host went down; events since the record before this one may be "
		            "missing",
		            "");
		r = log_commit(daemon->log, NULL);
	}
	r = r ?: file_replace(daemon->state_fd, BOOT_FILE, now.data, now.size, 0600, true);
	return r < 0 ? error_errno(err, r, "cannot write to %s", daemon->state_dir) : 0;
}

/* With its settings, since a restart changes them as a reload does. */
static void note_start(struct daemon *daemon)
{
	_cleanup_free_ char *starter = peer_actor(geteuid(), getpid());
	_cleanup_buffer_ struct buffer detail = {};

	buffer_printf(&detail, "version " CORPOCLAW_VERSION);
	config_describe(&daemon->config, &detail);
	daemon_note(daemon, "start", detail.data, starter);
}

int daemon_open(struct daemon *daemon, struct error *err)
{
	int r;

	LIST_INIT(&daemon->clients);
	TAILQ_INIT(&daemon->wards);
	TAILQ_INIT(&daemon->pools.list);
	TAILQ_INIT(&daemon->shipping.shippers);
	if (geteuid() != 0)
		return error_set(err, EPERM, "the agent needs root");
	umask(022);
	r = open_state_dir(daemon, err) ?: take_lock(daemon, err) ?: set_up_process(daemon, err) ?:
	    log_open(daemon->state_dir, &daemon->log, err) ?: mark_power_cut(daemon, err) ?: sealing_open(daemon, err);
	if (r < 0)
		return r;

	monitoring_open(daemon);
	/* Until the folders have been looked at, a failure must not take their pins or NAT away. */
	daemon->unrecovered = client_has_sandboxes(daemon->state_dir);
	r = monitoring_configure(daemon, err) ?: open_network(daemon, err) ?: load_kernel_side(daemon, err);
	if (r < 0)
		return r;
	note_start(daemon);
	daemon->unrecovered = false;
	pools_open(daemon);
	patrol_request(daemon);
	return wards_adopt(daemon, err) ?: member_open(daemon, err) ?: shipping_configure(daemon, err) ?: listen_for_calls(daemon, err);
}

/* A supervisor's socket closes a moment before it can be reaped. */
static void reap_children(void)
{
	while (wait(NULL) > 0)
		;
}

static void close_log(struct daemon *daemon, struct buffer *unshipped)
{
	uint64_t last = log_chain(daemon->log)->head.sequence;

	log_close(TAKE_PTR(daemon->log));
	shipping_finish(daemon, last, unshipped);
	if (unshipped->size)
		daemon_complain("%s", unshipped->data);
}

void daemon_close(struct daemon *daemon)
{
	bool alone = TAILQ_EMPTY(&daemon->wards) && !daemon->unrecovered;
	_cleanup_buffer_ struct buffer unshipped = {};

	closep(&daemon->listen_fd);
	member_close(daemon);
	patrol_close(daemon);
	gpu_sweep_close(daemon);
	storage_close(daemon);
	actions_log_skipped(daemon);
	monitoring_close(daemon);
	chains_close(daemon);
	if (daemon->leaving)
		daemon_note(daemon, "stop", daemon->stopped_by ? "" : "idle",
		            daemon->stopped_by ?: "");
	sealing_close(daemon);
	if (pools_are_all_that_is_left(daemon) && !daemon->unrecovered && daemon->pins_root &&
	    log_commit(daemon->log, NULL) == 0)
		unlinkat(daemon->state_fd, BOOT_FILE, 0);
	if (daemon->log)
		close_log(daemon, &unshipped);
	if (daemon->network)
		net_host_close(daemon->network);
	if (alone && daemon->pins_root) {
		reap_children();
		pins_root_remove(daemon->pins_root);
		cgroup_remove(&daemon->cgroup);
	}
	closep(&daemon->lock_fd);
	pools_say_farewell(daemon, &unshipped);
	clients_close_all(daemon, unshipped.data);

	while (!TAILQ_EMPTY(&daemon->wards))
		ward_free(daemon, TAILQ_FIRST(&daemon->wards));
	pools_close(daemon);
	programs_free(&daemon->programs);
	cgroup_free(&daemon->cgroup);
	config_free(&daemon->config);
	buffer_free(&daemon->mounts);
	free(daemon->pins_root);
	free(daemon->stopped_by);
}
