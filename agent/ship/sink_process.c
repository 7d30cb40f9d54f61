/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/ship/sink_process.h"

#include <poll.h>
#include <sys/socket.h>

#include "agent/confine/confine.h"
#include "agent/paths/paths.h"
#include "agent/ship/lines_file.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/message.h"
#include "base/packet.h"
#include "base/spawn.h"
#include "evidence/base64.h"

#define PROBE_PATIENCE_MS 60000
#define STREAM_BUFFER_SIZE (2 << 20)
/* The shortest start of a secret that is hidden where the end of the text cuts it off. */
#define SECRET_STUB 4

int sink_process_start(struct sink_process *process, const char *lib_dir,
                       const Corpoclaw__SinkConfig *config, bool probing, struct error *err)
{
	_cleanup_free_ char *path = xasprintf("%s/" SINK_PROGRAM, lib_dir),
			    *id = xasprintf("%u", HELPER_FIRST_ID + getpid());
	const char *argv[] = { SINK_PROGRAM, SINK_PROTOCOL, id, probing ? "probe" : "ship",
		               config->name, NULL };
	struct sink_block block = { .size = corpoclaw__sink_config__get_packed_size(config) };
	int theirs[] = { -1, -1 };
	int r = spawn_socket_pair(SOCK_STREAM, &process->stream, &theirs[0])
	                ?: spawn_socket_pair(SOCK_SEQPACKET, &process->control, &theirs[1]);

	r = r ?: spawn_program(path, argv, theirs, ARRAY_SIZE(theirs), getenv("CORPOCLAW_DEBUG"));
	closep(&theirs[0]);
	closep(&theirs[1]);
	if (r < 0)
		return error_errno(err, r, "cannot start %s", path);
	setsockopt(process->stream, SOL_SOCKET, SO_SNDBUFFORCE, &(int){ STREAM_BUFFER_SIZE },
	           sizeof(int));
	process->probing = probing;
	process->pid = r;
	process->config = config;
	buffer_append(&process->out, &block, sizeof(block));
	message_pack(&config->base, &process->out);
	return 0;
}

void sink_process_flush(struct sink_process *process)
{
	ssize_t sent = send(process->stream, process->out.data + process->sent,
	                    process->out.size - process->sent, MSG_DONTWAIT | MSG_NOSIGNAL);

	if (sent < 0 && errno != EAGAIN)
		closep(&process->stream); /* the other socket says why */
	process->sent += MAX(sent, 0);
	if (process->sent == process->out.size) {
		buffer_truncate(&process->out, 0);
		process->sent = 0;
	}
}

void sink_process_order(struct sink_process *process, enum sink_order_kind kind)
{
	const struct sink_packet packet = { .kind = kind };

	packet_send(process->control, &packet, sizeof(packet), -1, MSG_DONTWAIT);
}

static void lend_file(struct sink_process *process)
{
	struct sink_packet packet = { .kind = SINK_FILE };
	struct error err = { "only a file sink has a file" };
	_cleanup_close_ int fd = -1;

	if (!strcmp(process->config->type, "file"))
		fd = lines_file_open(process->config->address, !process->probing, &err);
	if (fd < 0)
		memcpy(packet.text, err.message, strnlen(err.message, sizeof(packet.text) - 1));
	packet_send(process->control, &packet, sizeof(packet), fd, MSG_DONTWAIT);
}

static void hide(char *text, const char *secret)
{
	size_t size = strlen(secret);

	for (char *at = text; size && *at; at++) {
		size_t left = strnlen(at, size);

		if ((left == size || left >= SECRET_STUB) && !memcmp(at, secret, left)) {
			size_t stars = MIN(left, 3);

			memset(at, '*', stars);
			memmove(at + stars, at + left, strlen(at + left) + 1);
		}
	}
}

/* As HTTP's basic authentication sends it, and as a page that echoes the headers shows it. */
static void hide_login(char *text, const Corpoclaw__SinkConfig *config)
{
	_cleanup_free_ char *login = xasprintf("%s:%s", config->user, config->secret);
	_cleanup_buffer_ struct buffer encoded = {};

	base64_encode(&encoded, login, strlen(login));
	hide(text, encoded.data);
}

void sink_hide_secrets(const Corpoclaw__SinkConfig *config, char *text)
{
	if (*config->user)
		hide_login(text, config);
	hide(text, config->secret);
	for (size_t i = 0; i < config->n_options; i++)
		if (config->options[i]->secret)
			hide(text, config->options[i]->value);
	if (!strcmp(config->type, "webhook")) {
		const char *host = strchr(config->address, '/') + 2,
			   *path = host + strcspn(host, "/?");

		hide(text, path + !!*path);
	}
}

int sink_process_hear(struct sink_process *process, struct sink_packet *out)
{
	int r = packet_receive(process->control, out, sizeof(*out), NULL, MSG_DONTWAIT);

	if (r < 0)
		return r;
	if (out->kind == SINK_WANTS_FILE) {
		lend_file(process);
		return -EAGAIN;
	}
	out->text[sizeof(out->text) - 1] = '\0';
	sink_hide_secrets(process->config, out->text);
	return 0;
}

int sink_process_end(struct sink_process *process)
{
	int status = confine_end_child(&process->pid);

	closep(&process->stream);
	closep(&process->control);
	buffer_free(&process->out);
	return status;
}

int sink_process_probe(const Corpoclaw__SinkConfig *config, struct error *err)
{
	_cleanup_(sink_process_end) struct sink_process process = SINK_PROCESS_INIT;
	uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + PROBE_PATIENCE_MS * NS_PER_MS;
	int r = sink_process_start(&process, paths_lib_dir(), config, true, err);
	struct sink_packet reply;

	if (r < 0)
		return r;
	while ((r = sink_process_hear(&process, &reply)) == -EAGAIN) {
		struct pollfd watched[] = { { process.control, POLLIN, 0 },
			                    { process.out.size ? process.stream : -1, POLLOUT,
			                      0 } };

		if (clock_ns(CLOCK_MONOTONIC) > deadline)
			return error_set(err, ETIMEDOUT, "no answer in %d seconds",
			                 PROBE_PATIENCE_MS / 1000);
		if (poll(watched, ARRAY_SIZE(watched), 1000) > 0 && watched[1].revents)
			sink_process_flush(&process);
	}
	if (r < 0)
		return error_set(err, r, "the sink's process died");
	error_format(err, 0, "%s", reply.text);
	return reply.kind == SINK_PROBED ? 0 : -EIO;
}
