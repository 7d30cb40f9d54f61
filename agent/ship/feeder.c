/* SPDX-License-Identifier: Apache-2.0 */
/* A feeder's loop. One batch is with the sink while the next is read, and no more than that. */
#include "agent/ship/feeder.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "agent/api/channel.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/message.h"
#include "base/packet.h"

/* Each batch costs a sync of the log, and each save two more. */
#define LINGER_NS (50 * NS_PER_MS)
#define SAVE_INTERVAL_NS (200 * NS_PER_MS)
#define LOOK_INTERVAL_NS NS_PER_SECOND /* where inotify's instances have run out */
/* Else a destination that fails now and then would be fed the records of its own failures. */
#define FAILURES_UNTIL_DOWN 3
#define SET_ASIDE_BYTES_MAX (16U << 20)

struct loop {
	struct feeder feeder;
	int changes; /* inotify, on the log's folder */
	enum feeder_order order;
	bool done;
	bool sink_opened;
	bool sink_gave_reason; /* its last word was a failure */
	unsigned int failures;
	uint64_t read_at; /* 0: once the log changes */
	uint64_t saved_at;
};

void feeder_report(struct feeder *feeder, const char *gap)
{
	struct feeder_report report = { .cursor = feeder->cursor };

	snprintf(report.gap, sizeof(report.gap), "%s", gap ?: "");
	packet_send(FEEDER_AGENT_FD, &report, sizeof(report), -1, 0);
}

/* Shipping goes on when the disk is full: that is when it matters most. */
static void save(struct loop *loop)
{
	struct error err;

	if (feeder_save(&loop->feeder, &err) < 0)
		ship_cursor_set_error(&loop->feeder.cursor, err.message);
	feeder_report(&loop->feeder, NULL);
	loop->saved_at = clock_ns(CLOCK_MONOTONIC);
}

static void note_failure(struct loop *loop, const char *message)
{
	struct ship_cursor *cursor = &loop->feeder.cursor;

	ship_cursor_set_error(cursor, message);
	cursor->down |= ++loop->failures >= FAILURES_UNTIL_DOWN;
	loop->feeder.cursor_changed = true;
}

static int explain_death(struct loop *loop, struct error *err)
{
	siginfo_t info = {};

	if (loop->sink_gave_reason)
		return error_set(err, EIO, "%s", loop->feeder.cursor.error);
	waitid(P_PID, loop->feeder.sink.pid, &info, WEXITED | WNOHANG | WNOWAIT);
	if (info.si_pid && info.si_code != CLD_EXITED)
		return error_set(err, EIO, "the sink's process died: %s",
		                 strsignal(info.si_status));
	return error_set(err, EIO, "the sink's process died");
}

static int hear_sink(struct loop *loop, struct error *err)
{
	struct feeder *feeder = &loop->feeder;
	struct sink_packet reply;
	int r = sink_process_hear(&feeder->sink, &reply);

	if (r == -EAGAIN)
		return 0;
	loop->done = r == -EPIPE && loop->order == FEEDER_QUIT;
	if (r == -EPIPE)
		return loop->done ? 0 : explain_death(loop, err);
	if (!r && reply.kind == SINK_OPENED) {
		loop->sink_opened = true;
		return 0;
	}
	loop->sink_gave_reason = !r && reply.kind == SINK_FAILED;
	if (loop->sink_gave_reason) {
		note_failure(loop, reply.text);
		loop->done = loop->order && feeder->cursor.down;
		if (loop->order == FEEDER_DRAIN)
			sink_process_order(&feeder->sink, SINK_HURRY);
		return 0;
	}
	if (r < 0 || (reply.kind != SINK_DELIVERED && reply.kind != SINK_REFUSED) || !reply.count ||
	    reply.count > feeder_unsettled(feeder))
		return error_set(err, EPROTO, "the sink's process broke the protocol");
	feeder_settle(feeder, reply.count, reply.kind == SINK_REFUSED ? reply.text : NULL);
	feeder->cursor.down = false;
	loop->failures = 0;
	return 0;
}

static void hear_agent(struct loop *loop)
{
	if (packet_receive(FEEDER_AGENT_FD, &loop->order, sizeof(loop->order), NULL, 0) < 0)
		loop->done = true;
	sink_process_order(&loop->feeder.sink,
	                   loop->order == FEEDER_DRAIN ? SINK_HURRY : SINK_STOP);
	loop->read_at = 1;
}

static void hear_changes(struct loop *loop)
{
	log_watch_clear(loop->changes);
	loop->read_at = clock_ns(CLOCK_MONOTONIC) + LINGER_NS;
}

static bool has_room(const struct loop *loop)
{
	const struct feeder *feeder = &loop->feeder;

	return !feeder->sink.out.size && feeder_unsettled(feeder) <= FEEDER_BATCH_COUNT &&
	       feeder->set_aside.size < SET_ASIDE_BYTES_MAX && loop->order != FEEDER_QUIT;
}

static int read_log(struct loop *loop, uint64_t now, struct error *err)
{
	int r = feeder_make_batch(&loop->feeder, err);

	if (loop->feeder.at_end)
		loop->read_at = loop->changes < 0 && !loop->order ? now + LOOK_INTERVAL_NS : 0;
	return r;
}

static int wait_and_hear(struct loop *loop, struct error *err)
{
	struct sink_process *sink = &loop->feeder.sink;
	struct pollfd watched[] = {
		{ sink->control, POLLIN, 0 },
		{ sink->out.size ? sink->stream : -1, POLLOUT, 0 },
		{ FEEDER_AGENT_FD, POLLIN, 0 },
		{ loop->read_at ? -1 : loop->changes, POLLIN, 0 },
	};
	uint64_t now = clock_ns(CLOCK_MONOTONIC), next = UINT64_MAX;
	int timeout = -1;

	if (loop->read_at && has_room(loop))
		next = loop->read_at;
	if (loop->feeder.cursor_changed)
		next = MIN(next, loop->saved_at + SAVE_INTERVAL_NS);
	if (next != UINT64_MAX)
		timeout = next <= now ? 0 : (int)((next - now) / NS_PER_MS) + 1;
	if (poll(watched, ARRAY_SIZE(watched), timeout) < 0 && errno != EINTR)
		return error_errno(err, errno, "cannot wait for work");
	if (watched[1].revents)
		sink_process_flush(sink);
	if (watched[3].revents)
		hear_changes(loop);
	if (watched[2].revents)
		hear_agent(loop);
	return watched[0].revents ? hear_sink(loop, err) : 0;
}

/* With nothing to deliver, only its process could have been at fault. */
static void notice_idle_recovery(struct loop *loop)
{
	struct feeder *feeder = &loop->feeder;

	if (feeder->cursor.down && loop->sink_opened && feeder->at_end &&
	    !feeder_unsettled(feeder)) {
		feeder->cursor.down = false;
		feeder->cursor_changed = true;
	}
}

static int run(struct loop *loop, struct error *err)
{
	int r = 0;

	while (!r && !loop->done) {
		uint64_t now = clock_ns(CLOCK_MONOTONIC);

		if (loop->read_at && loop->read_at <= now && has_room(loop))
			r = read_log(loop, now, err);
		if (r < 0 || (loop->order == FEEDER_DRAIN && !loop->read_at &&
		              !feeder_unsettled(&loop->feeder)))
			break;
		notice_idle_recovery(loop);
		if (loop->feeder.cursor_changed && loop->saved_at + SAVE_INTERVAL_NS <= now)
			save(loop);
		r = wait_and_hear(loop, err);
	}
	return r;
}

/* The feeder of a killed agent may take a moment longer to die. Held until we exit. */
static int take_lock(const struct feeder *feeder, struct error *err)
{
	_cleanup_free_ char *path = ship_path(feeder->plan->state_dir, feeder->name, "lock");
	int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

	return fd < 0 || flock(fd, LOCK_EX) < 0 ? error_errno(err, errno, "cannot lock %s", path)
	                                        : 0;
}

static Corpoclaw__FeederPlan *read_plan(void)
{
	_cleanup_buffer_ struct buffer packed = {};
	_cleanup_close_ int fd = FEEDER_PLAN_FD;

	if (lseek(fd, 0, SEEK_SET) < 0 || fd_read_all(fd, CHANNEL_MESSAGE_MAX, &packed) < 0)
		return NULL;
	return message_unpack(&corpoclaw__feeder_plan__descriptor, packed.data, packed.size);
}

int feeder_main(void)
{
	static struct loop loop = { .feeder.sink = SINK_PROCESS_INIT, .read_at = 1 };
	struct feeder *feeder = &loop.feeder;
	const Corpoclaw__FeederPlan *plan = read_plan();
	struct error err;
	bool placed;
	int r;

	if (!plan || !plan->settings || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
		return -EINVAL;
	prctl(PR_SET_NAME, "corpoclaw-feed");
	feeder->plan = plan;
	feeder->name = plan->settings->config->name;
	loop.changes = log_watch_open(plan->state_dir);
	r = take_lock(feeder, &err) ?: feeder_find_place(feeder, &err);
	placed = !r;
	r = r
	            ?: sink_process_start(&feeder->sink, plan->lib_dir, plan->settings->config,
	                                  false, &err);
	r = r ?: run(&loop, &err);
	sink_process_end(&feeder->sink);
	if (r < 0) {
		note_failure(&loop, err.message);
		feeder->cursor.down = true;
	}
	if (placed && feeder->cursor_changed)
		save(&loop);
	else
		feeder_report(feeder, NULL);
	return r;
}
