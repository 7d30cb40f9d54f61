/* SPDX-License-Identifier: Apache-2.0 */
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/un.h>

#include "agent/api/channel.h"
#include "agent/cli/cli.h"
#include "agent/confine/confine.h"
#include "agent/keys/desk.h"
#include "agent/keys/front.h"
#include "agent/paths/paths.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/dead_socket.h"
#include "keys/address.h"
#include "keys/protocol.h"

#define CALL_SIZE_MAX (KBS_REQUEST_MAX + (64U << 10))
#define FRONT_PATIENCE_MS 60000
#define COUNT_EVERY_MS 10000

struct front {
	pid_t pid;
	struct channel channel;
};

static bool lists_ipv4(const struct strings *listeners)
{
	struct key_address address;

	for (size_t i = 0; i < listeners->count; i++)
		if (key_address_parse(listeners->items[i], &address, NULL) == 0 &&
		    address.storage.ss_family == AF_INET)
			return true;
	return false;
}

/* [::] takes IPv4 as well, unless that has listeners of its own. */
static int listen_on(const char *text, int only_ipv6, struct error *err)
{
	_cleanup_close_ int fd = -1;
	struct key_address address;
	int r = key_address_parse(text, &address, err);

	if (r < 0)
		return r;
	if (address.storage.ss_family == AF_UNIX)
		dead_socket_remove((struct sockaddr_un *)&address.storage);
	fd = socket(address.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) < 0 ||
	    (address.storage.ss_family == AF_INET6 &&
	     setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &only_ipv6, sizeof(only_ipv6)) < 0) ||
	    bind(fd, (struct sockaddr *)&address.storage, address.size) < 0 ||
	    listen(fd, SOMAXCONN) < 0)
		return error_errno(err, errno, "cannot listen on %s", text);
	return TAKE_FD(fd);
}

/* Fills `fds` in the order of front.h, from the second on. */
static int open_for_front(const struct key_config *config, int *fds, size_t *count,
                          struct error *err)
{
	int fd = fds[(*count)++] = open(config->certificate, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return error_errno(err, errno, "cannot read %s", config->certificate);
	fd = fds[(*count)++] = key_config_open_secret(config->key, err);
	for (size_t i = 0; fd >= 0 && i < config->listeners.count; i++)
		fd = fds[(*count)++] =
			listen_on(config->listeners.items[i], lists_ipv4(&config->listeners), err);
	return MIN(fd, 0);
}

static int front_start(struct front *front, const struct key_config *config, struct error *err)
{
	_cleanup_free_ char *program = xasprintf("%s/corpoclaw-key-front", paths_lib_dir());
	_cleanup_free_ char *listeners = xasprintf("%zu", config->listeners.count);
	int fds[FRONT_FIRST_LISTENER_FD - SPAWN_FIRST_FD + KEY_LISTENERS_MAX] = { -1 };
	_cleanup_message_ Keys__Call *ready = NULL;
	size_t count = 1;
	int r = spawn_socket_pair(SOCK_STREAM, &front->channel.fd, fds);

	r = r < 0 ? error_errno(err, r, "cannot make a socket")
	          : open_for_front(config, fds, &count, err);
	if (!r)
		front->pid = spawn_program(program, (const char *[]){ program, listeners, NULL },
		                           fds, count, false);
	for (size_t i = 0; i < count; i++)
		closep(&fds[i]);
	if (r < 0)
		return r;
	r = front->pid < 0 ? front->pid
	                   : channel_receive(&front->channel, &keys__call__descriptor,
	                                     FRONT_PATIENCE_MS, (void *)&ready);
	if (r < 0)
		return error_errno(err, r, "cannot start %s", program);
	return *ready->problem ? error_set(err, EINVAL, "cannot serve TLS with %s and %s: %s",
	                                   config->certificate, config->key, ready->problem)
	                       : 0;
}

static void front_end(struct front *front)
{
	confine_end_child(&front->pid);
	channel_close(&front->channel);
}

static int take_call(struct key_desk *desk, struct channel *front, struct error *err)
{
	_cleanup_message_ Keys__Answer *answer = NULL;
	_cleanup_message_ Keys__Call *call = NULL;
	int r = channel_receive(front, &keys__call__descriptor, 0, (void *)&call);

	if (r == -EAGAIN)
		return 0;
	if (!r) {
		answer = key_desk_answer(desk, call);
		r = channel_send(front, &answer->base) ?: channel_flush(front, FRONT_PATIENCE_MS);
	}
	return r < 0 ? error_errno(err, r, "the process that speaks TLS has failed") : 0;
}

static int take_calls(struct key_desk *desk, struct channel *front, struct error *err)
{
	_cleanup_close_ int signals = -1;
	uint64_t count_at = 0;
	sigset_t endings;
	int r = 0;

	sigemptyset(&endings);
	sigaddset(&endings, SIGTERM);
	sigaddset(&endings, SIGINT);
	if (sigprocmask(SIG_BLOCK, &endings, NULL) < 0 ||
	    (signals = signalfd(-1, &endings, SFD_CLOEXEC)) < 0)
		return error_errno(err, errno, "cannot wait for signals");
	for (size_t i = 0; i < desk->config->listeners.count; i++)
		cli_fail(0, "serving keys on %s", desk->config->listeners.items[i]);
	while (!r) {
		struct pollfd watched[] = { { signals, POLLIN, 0 }, { front->fd, POLLIN, 0 } };

		poll(watched, ARRAY_SIZE(watched), desk->turned_away ? COUNT_EVERY_MS : -1);
		if (watched[0].revents)
			break;
		r = take_call(desk, front, err);
		if (desk->turned_away && clock_ns(CLOCK_MONOTONIC) >= count_at) {
			key_journal_count_turned_away(desk);
			count_at = clock_ns(CLOCK_MONOTONIC) + COUNT_EVERY_MS * NS_PER_MS;
		}
	}
	key_journal_count_turned_away(desk);
	return r;
}

int key_broker_serve(const struct key_config *config, const char *state_dir, struct error *err)
{
	_cleanup_(front_end) struct front front = { .channel = { .fd = -1,
		                                                 .receive_max = CALL_SIZE_MAX } };
	_cleanup_free_ struct key_desk *desk = xcalloc(1, sizeof(*desk));
	int r;

	desk->config = config;
	desk->state_dir = state_dir;
	r = front_start(&front, config, err);
	r = r ?: key_journal_start(desk, err);
	r = r ?: take_calls(desk, &front.channel, err);
	key_sessions_clear(&desk->table);
	return r;
}
