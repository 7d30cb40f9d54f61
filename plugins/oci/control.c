/* SPDX-License-Identifier: Apache-2.0 */
#include "plugins/oci/control.h"

#include <string.h>
#include <sys/socket.h>

static const char *const step_names[INIT_STEP_COUNT] = {
	[INIT_STEP_LAUNCH] = "read its command",
	[INIT_STEP_DIRECTORY] = "enter the working directory",
	[INIT_STEP_PRIVILEGES] = "give up its privileges",
	[INIT_STEP_LIMITS] = "set the process limits",
	[INIT_STEP_TERMINAL] = "make a terminal",
	[INIT_STEP_LANDLOCK] = "apply the Landlock rules",
	[INIT_STEP_SECCOMP] = "install the seccomp filter",
	[INIT_STEP_FORK] = "start the command",
	[INIT_STEP_WAIT] = "wait for the command",
};

struct launch launch_of_spec(const struct corpoclaw_spec *spec)
{
	return (struct launch){
		.flags = (spec->terminal ? LAUNCH_TERMINAL : 0) |
		         (spec->stdio[2] < 0 ? LAUNCH_STDERR_ON_TERMINAL : 0),
		.uid = spec->uid,
		.rows = spec->rows,
		.columns = spec->columns,
		.pids_limit = spec->pids_limit,
		.directory = spec->directory,
		.argv = spec->argv,
		.environment = spec->environment,
	};
}

int control_send(const struct control *control, enum init_message_type type, uint16_t value,
                 uint16_t detail)
{
	struct init_message message = { INIT_PROTOCOL_VERSION, type, value, detail };

	return send(control->fd, &message, sizeof(message), MSG_DONTWAIT | MSG_NOSIGNAL) < 0
	               ? -errno
	               : 0;
}

int control_receive(struct control *control)
{
	while (control->received < sizeof(control->incoming)) {
		ssize_t got = recv(control->fd, (char *)&control->incoming + control->received,
		                   sizeof(control->incoming) - control->received, MSG_DONTWAIT);

		if (got <= 0)
			return got < 0 && errno == EAGAIN ? -EAGAIN : -EPIPE;
		control->received += got;
	}
	control->received = 0;
	return 0;
}

int control_judge(struct control *control, struct error *err)
{
	const struct init_message *message = &control->incoming;

	if (message->version != INIT_PROTOCOL_VERSION)
		return error_set(err, EPROTO,
		                 "the sandbox's init speaks protocol %u, and this plugin %u",
		                 message->version, INIT_PROTOCOL_VERSION);
	if (message->type == INIT_EXITED && control->started && message->value <= UINT8_MAX)
		return message->value;
	/* Its errno only goes into the text: as ours it could pose as -EAGAIN. */
	if (message->type == INIT_FAILED && message->value < INIT_STEP_COUNT)
		return error_set(err, EIO, "the sandbox's init cannot %s: %s",
		                 step_names[message->value], strerror(message->detail));
	if (message->type != INIT_STARTED || control->started)
		return error_set(err, EPROTO, "the sandbox's init sent a bad message");
	control->started = true;
	control->takes_execs = message->value;
	return -EAGAIN;
}

int control_receive_status(struct control *control, struct error *err)
{
	for (;;) {
		int r = control_receive(control);

		if (r < 0)
			return r;
		r = control_judge(control, err);
		if (r != -EAGAIN)
			return r;
	}
}
