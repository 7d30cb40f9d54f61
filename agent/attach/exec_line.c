/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/attach/exec_line.h"

#include <sys/mman.h>
#include <sys/socket.h>

#include "agent/confine/confine.h"
#include "agent/sandbox/supervisor.h"
#include "base/alloc.h"
#include "base/fd.h"
#include "base/packet.h"
#include "base/text.h"
#include "wire/lanes.h"
#include "wire/launch.h"

int exec_line_open(struct exec_line *line, const struct supervisor *supervisor, struct error *err)
{
	_cleanup_free_ char *id = xasprintf("%u", slot_relay_id());
	_cleanup_close_ int fd = -1, ours = -1, theirs = -1;
	struct corpoclaw_message message = {};
	int r;

	if (line->requests >= 0)
		return 0;
	fd = supervisor->plugin->open_exec_line(supervisor->sandbox, &message);
	if (fd < 0)
		return error_set(err, fd, "%s", message.text);
	/* A fork would have this process's keys in its memory. */
	r = spawn_socket_pair(SOCK_SEQPACKET, &ours, &theirs)
	            ?: spawn_program("/proc/self/exe",
	                             (const char *const[]){ "corpoclaw", "relay-execs", id, NULL },
	                             (const int[]){ theirs, fd }, 2, false);
	if (r < 0)
		return error_errno(err, r == -EAGAIN ? ENOMEM : r, "cannot start the exec relay");
	*line = (struct exec_line){ TAKE_FD(ours), r };
	return 0;
}

static int describe_command(const struct supervisor *supervisor,
                            const Corpoclaw__ExecRequest *request)
{
	_cleanup_(strings_free) struct strings argv = {}, environment = {};
	_cleanup_close_ int file = memfd_create("launch", MFD_CLOEXEC);
	_cleanup_buffer_ struct buffer encoded = {};
	struct launch launch = { .directory = "" };
	bool has_term = false;

	for (size_t i = 0; i < request->n_argv; i++)
		strings_add(&argv, message_text(request->argv[i]));
	for (const char *const *entry = supervisor->spec.environment; *entry; entry++) {
		strings_add(&environment, xstrdup(*entry));
		has_term |= text_starts_with(*entry, "TERM=");
	}
	if (request->terminal) {
		launch.flags |= LAUNCH_TERMINAL;
		launch.rows = request->terminal->rows;
		launch.columns = request->terminal->columns;
		if (!has_term)
			strings_add(&environment, xstrdup("TERM=xterm"));
	}
	launch.flags |= request->merge_output ? LAUNCH_STDERR_ON_TERMINAL : 0;
	launch.argv = strings_list(&argv);
	launch.environment = strings_list(&environment);
	launch_encode(&launch, &encoded);
	if (file < 0 || pwrite(file, encoded.data, encoded.size, 0) != (ssize_t)encoded.size)
		return error_negative(errno);
	return TAKE_FD(file);
}

static int open_stream(enum lane_stream_index stream, int *relays, int *ours)
{
	bool outward = stream == LANE_OUTPUT || stream == LANE_ERRORS;
	int ends[2];

	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
		return -errno;
	*relays = ends[outward];
	*ours = ends[!outward];
	return 0;
}

int exec_line_start(const struct exec_line *line, const struct supervisor *supervisor,
                    unsigned int lane, const Corpoclaw__ExecRequest *request, int *ends)
{
	int relays[LANE_STREAMS] = { -1, -1, -1, -1, describe_command(supervisor, request) };
	int r = MIN(relays[LANE_LAUNCH], 0);

	for (unsigned int i = 0; !r && i < LANE_LAUNCH; i++) {
		if (i == LANE_ERRORS && request->merge_output)
			relays[i] = fcntl(relays[LANE_OUTPUT], F_DUPFD_CLOEXEC, 0);
		else
			r = open_stream(i, &relays[i], &ends[i]);
	}
	for (unsigned int i = 0; i < LANE_STREAMS; i++) {
		const struct exec_packet packet = { lane, i };

		r = r
		            ?: packet_send(line->requests, &packet, sizeof(packet), relays[i],
		                           MSG_DONTWAIT | MSG_NOSIGNAL);
		closep(&relays[i]);
	}
	return r;
}

void exec_line_close(struct exec_line *line)
{
	closep(&line->requests);
	confine_end_child(&line->relay);
}
