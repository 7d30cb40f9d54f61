/* SPDX-License-Identifier: Apache-2.0 */
/* The client's part in detaching from a sandbox, and in coming back to one. */
#include <inttypes.h>
#include <string.h>

#include "agent/run/session_state.h"
#include "agent/run/terminal.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"

#define HOLD_NS NS_PER_SECOND /* Ctrl-P alone means something to most programs */
#define REDRAW_NS (200 * NS_PER_MS)
#define TICK_MS 50

_Static_assert(DETACH_KEYS_MAX <= RELAY_SPARE, "the keys that were held back fit beside a read");

void detaching_take_terminal(const struct session *session)
{
	if (session->terminal)
		terminal_make_raw();
	else if (session->keys.count)
		terminal_wake_on(session->keys.keys[session->keys.count - 1]);
}

static void replay(struct session *session, const Corpoclaw__Backlog *backlog)
{
	const ProtobufCBinaryData *streams[STREAMS] = { NULL, &backlog->output, &backlog->errors };
	_cleanup_free_ char *dropped = xasprintf("%" PRIu64 " bytes of earlier output were dropped",
	                                         backlog->dropped_bytes);

	if (backlog->dropped_bytes)
		terminal_say(dropped);
	for (int fd = STDOUT_FILENO; fd < STREAMS; fd++) {
		int r = fd_write_all(fd, streams[fd]->data, streams[fd]->len);

		if (r < 0 && r != -EPIPE)
			session->relays[fd].error = -r;
	}
	terminal_say(backlog->notices);
}

/* Many programs redraw only for a size that is new to them. */
void detaching_redraw(struct session *session)
{
	session_send_size(session, 1);
	session->resize_at = clock_ns(CLOCK_MONOTONIC) + REDRAW_NS;
}

void detaching_begin(struct session *session, const Corpoclaw__RunStarted *started)
{
	bool attaches = session->request->type_case == CORPOCLAW__REQUEST__TYPE_ATTACH;

	session->sandbox = xstrdup(started->sandbox);
	session->detachable = started->detachable;
	for (int fd = 0; fd < STREAMS; fd++)
		session->open[fd] = session->relays[fd].from >= 0;
	if (attaches)
		session->terminal = started->terminal && terminal_is_ours();
	if (!started->detachable || !terminal_is_ours())
		session->keys.count = 0;
	detaching_take_terminal(session);
	if (started->backlog)
		replay(session, started->backlog);
	if (attaches && session->terminal && started->detachable)
		detaching_redraw(session);
}

static void set_input(struct relay *input, const struct buffer *keys)
{
	memcpy(input->bytes, keys->data ?: "", keys->size);
	input->start = 0;
	input->end = keys->size;
}

void detaching_step_input(struct session *session)
{
	struct relay *input = &session->relays[STDIN_FILENO];
	Corpoclaw__Request request = CORPOCLAW__REQUEST__INIT;
	_cleanup_buffer_ struct buffer passed = {};
	bool reads = input->start == input->end;

	relay_step(input);
	if (!reads || !session->keys.count || input->start == input->end)
		return;
	session->detaching = detach_keys_sift(&session->keys, input->bytes, input->end, &passed);
	set_input(input, &passed);
	session->release_at = session->keys.held ? clock_ns(CLOCK_MONOTONIC) + HOLD_NS : 0;
	if (!session->detaching)
		return;
	if (passed.size)
		relay_step(input);
	/* From here on the output is the supervisor's to read. */
	request.type_case = CORPOCLAW__REQUEST__TYPE_DETACH;
	request.detach = true;
	session_send(session, request);
}

int detaching_attend(struct session *session)
{
	struct relay *input = &session->relays[STDIN_FILENO];
	Corpoclaw__Request request = CORPOCLAW__REQUEST__INIT;
	_cleanup_buffer_ struct buffer held = {};
	uint64_t now = clock_ns(CLOCK_MONOTONIC);

	request.type_case = CORPOCLAW__REQUEST__TYPE_CLOSED;
	for (int fd = 0; session->detachable && fd < STREAMS; fd++) {
		request.closed = fd;
		if (session->open[fd] && session->relays[fd].from < 0)
			session_send(session, request);
		session->open[fd] = session->relays[fd].from >= 0;
	}
	if (session->resize_at && now >= session->resize_at) {
		session_send_size(session, 0);
		session->resize_at = 0;
	}
	if (session->release_at && now >= session->release_at && input->start == input->end) {
		detach_keys_release(&session->keys, &held);
		set_input(input, &held);
		session->release_at = 0;
	}
	return session->resize_at || session->release_at ? TICK_MS : -1;
}

int detaching_finish(struct session *session, const Corpoclaw__Detached *detached,
                     struct error *err)
{
	_cleanup_free_ char *advice = xasprintf(
		"detached; `corpoclaw attach %s` comes back to the sandbox", session->sandbox);

	for (int fd = STDOUT_FILENO; fd < STREAMS; fd++) {
		relay_settle(&session->relays[fd]);
		closep(&session->relays[fd].from);
	}
	terminal_reset_modes();
	terminal_restore();
	/* Not with 0, which a script would take for the command's success. */
	if (*detached->taken_by)
		return error_set(err, ECANCELED, "%s has taken sandbox %s over", detached->taken_by,
		                 session->sandbox);
	terminal_say(advice);
	return EXIT_SUCCESS;
}
