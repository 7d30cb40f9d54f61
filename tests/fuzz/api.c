/* SPDX-License-Identifier: Apache-2.0 */
/* The input is what a user who is not root writes to the agent's socket. */
#include <sys/socket.h>

#include "agent/daemon/daemon.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct peer user = {
		.uid = 1000, .name = "ada", .home = "/home/ada", .actor = "ada"
	};
	struct daemon daemon = { .config.sandboxes_per_user = 1 };
	_cleanup_(channel_close) struct channel channel = CHANNEL_INIT;
	_cleanup_message_ Corpoclaw__Request *request = NULL;
	_cleanup_message_ Corpoclaw__Order *order = NULL;
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0)
		abort();
	channel.fd = ends[0];
	send(ends[1], data, size, MSG_DONTWAIT);
	close(ends[1]);
	if (channel_receive(&channel, &corpoclaw__request__descriptor, 0, (void *)&request) < 0 ||
	    request->type_case != CORPOCLAW__REQUEST__TYPE_RUN ||
	    admission_check(&daemon, &user, request->run, &order, &(struct error){}) < 0)
		return 0;
	if (order->assign->account->uid != user.uid ||
	    strcmp(order->assign->info->user, user.name) != 0 ||
	    strcmp(order->assign->info->tenant, user.name) != 0)
		abort();
	return 0;
}
