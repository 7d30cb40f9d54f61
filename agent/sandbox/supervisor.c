/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/sandbox/supervisor.h"

#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "agent/cli/cli.h"
#include "agent/cli/commands.h"
#include "agent/pod/pod.h"
#include "agent/sandbox/pooled.h"

static int set_up_process(struct supervisor *supervisor)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGHUP);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	signal(SIGPIPE, SIG_IGN);
	mallopt(M_ARENA_MAX, 1); /* its threads are brief, and an arena stays */
	umask(022);
	setsid();
	prctl(PR_SET_NAME, "corpoclaw-sup");
	supervisor->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	if (supervisor->signal_fd < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ||
	    fcntl(SUPERVISOR_LISTEN_FD, F_SETFD, FD_CLOEXEC) < 0)
		return -errno;
	return 0;
}

/* NULL if the agent leaves or dies first: a spare is of no use to the next one. */
static Corpoclaw__Order *await_order(struct supervisor *supervisor, Corpoclaw__Order__TypeCase type)
{
	for (;;) {
		struct pollfd waits[] = {
			{ .fd = supervisor_agent_fd(supervisor), .events = POLLIN },
			{ .fd = supervisor->signal_fd, .events = POLLIN },
		};
		_cleanup_message_ Corpoclaw__Order *order = NULL;

		if (TEMP_FAILURE_RETRY(poll(waits, ARRAY_SIZE(waits), -1)) < 0 || waits[1].revents)
			return NULL;
		order = supervisor_hear_agent(supervisor);
		if (order || supervisor->agent.fd < 0)
			return order && order->type_case == type ? TAKE_PTR(order) : NULL;
	}
}

static void take_assignment(struct supervisor *supervisor)
{
	const Corpoclaw__Assign *assign = supervisor->assignment->assign;

	supervisor->client.fd = channel_take_fd(&supervisor->agent, 0);
	supervisor->request = assign->request;
	supervisor->account = assign->account;
	supervisor->info = *assign->info;
	supervisor->user = (struct identity){
		.uid = assign->account->uid,
		.gid = assign->account->gid,
		.groups = assign->account->groups,
		.group_count = assign->account->n_groups,
	};
}

void supervisor_end(struct supervisor *supervisor, enum ending ending)
{
	if (!supervisor->ending)
		supervisor->ending = ending;
}

/* Static, and never freed: it lasts as long as the process. */
static struct supervisor the_supervisor = {
	.agent = CHANNEL_INIT,
	.client = CHANNEL_INIT,
	.ingress = INGRESS_INIT,
	.sensor = SENSOR_INIT,
	.client_stdio = { -1, -1, -1 },
	.files.watch_fd = -1,
	.watching = WATCHING_INIT,
};

int command_supervise(_unused_ int argc, _unused_ char **argv)
{
	struct supervisor *supervisor = &the_supervisor;
	_cleanup_(host_mounts_close) struct host_mounts mounts = HOST_MOUNTS_INIT;
	_cleanup_message_ Corpoclaw__Order *order = NULL;
	int r = set_up_process(supervisor);

	if (r < 0)
		return cli_fail(EXIT_BAD_INPUT, "only the agent starts a supervisor");
	order = await_order(supervisor, CORPOCLAW__ORDER__TYPE_PREPARE);
	if (!order)
		return EXIT_SUCCESS;

	r = slot_open(&supervisor->slot, order->prepare, &supervisor->failure) ?:
	    spool_writer_open(supervisor->slot.dir, &supervisor->spool, &supervisor->failure) ?:
	    (order->prepare->pool ? host_mounts_open(&mounts, &supervisor->failure) : 0) ?:
	    slot_build(&supervisor->slot, &supervisor->failure);
	/* A run that waits hears why this failed. A later one is spared a cause that may have
	 * passed. */
	if (order->prepare->pool)
		supervisor->assignment = pooled_await_run(supervisor, &mounts, r);
	else if (!r || !order->prepare->ahead)
		supervisor->assignment = await_order(supervisor, CORPOCLAW__ORDER__TYPE_ASSIGN);
	if (supervisor->assignment) {
		host_mounts_close(&mounts);
		take_assignment(supervisor);
		if (r < 0 || (order->prepare->for_pod ? pod_launch : supervisor_launch)(
				     supervisor, &supervisor->failure) < 0)
			supervisor_end(supervisor, ENDING_ERROR);
		supervisor_watch(supervisor);
		supervisor_finish(supervisor);
	}

	/* The user has their answer; what follows waits on the kernel. */
	file_rules_free(&supervisor->files);
	rootfs_free(&supervisor->rootfs);
	slot_destroy(&supervisor->slot, supervisor->workspace != NULL);
	supervisor_flush_log(supervisor, NULL); /* if the disk was full, that has made room */
	while (waitpid(-1, NULL, WNOHANG) > 0)
		;
	if (order->prepare->pool && !supervisor->assignment)
		pooled_sweep(supervisor, order->prepare, &mounts);
	return EXIT_SUCCESS;
}
