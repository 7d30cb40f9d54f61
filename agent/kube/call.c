/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/kube/call.h"

#include <ctype.h>
#include <sys/socket.h>

#include "agent/api/channel.h"
#include "agent/confine/confine.h"
#include "agent/paths/paths.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/spawn.h"
#include "base/text.h"

#define CREDENTIAL_MAX (1U << 20)
/* The child keeps the deadline and can say what it waited for. This is for one that is stuck. */
#define SLACK_MS 5000

/* Read for each call, because the kubelet replaces the token. */
static int read_credential(const char *path, struct buffer *out, struct error *err)
{
	int r = file_read(AT_FDCWD, path, CREDENTIAL_MAX, out);

	if (r < 0)
		return error_errno(err, r, "cannot read %s", path);
	buffer_drop_front(out, text_mark_size(out->data, out->size));
	while (out->size && isspace((unsigned char)out->data[out->size - 1]))
		buffer_truncate(out, out->size - 1);
	return out->size ? 0 : error_set(err, ENODATA, "%s is empty", path);
}

static int exchange(const Corpoclaw__KubeRequest *request, Corpoclaw__KubeReply **reply,
                    struct error *err)
{
	_cleanup_free_ char *path = xasprintf("%s/" KUBE_PROGRAM, paths_lib_dir());
	_cleanup_(channel_close) struct channel channel = { -1, .receive_max = KUBE_MESSAGE_MAX };
	_cleanup_close_ int theirs = -1;
	int patience = (int)request->timeout_ms + SLACK_MS;
	pid_t child = spawn_socket_pair(SOCK_STREAM, &channel.fd, &theirs)
	                      ?: spawn_program(path, (const char *[]){ KUBE_PROGRAM, NULL },
	                                       &theirs, 1, getenv("CORPOCLAW_DEBUG"));
	int r;

	if (child < 0)
		return error_errno(err, child, "cannot start %s", path);
	closep(&theirs);
	r = channel_send(&channel, &request->base) ?:
	    channel_flush(&channel, patience) ?:
	    channel_receive(&channel, &corpoclaw__kube_reply__descriptor, patience, (void *)reply);
	confine_end_child(&child);
	if (r < 0)
		return error_errno(err, r == -EAGAIN ? ETIMEDOUT : r, "no answer from %s", path);
	return *(*reply)->failure ? error_set(err, EIO, "%s", (*reply)->failure) : 0;
}

int kube_call(const struct kube_config *config, const Corpoclaw__KubeRequest *job,
              Corpoclaw__KubeReply **reply, struct error *err)
{
	_cleanup_buffer_ struct buffer ca = {}, token = {};
	Corpoclaw__KubeRequest request = *job;
	int r;

	if (!config->server)
		return error_set(err, ENOTCONN, "the configuration has no 'pods.kubernetes'");
	r = read_credential(config->ca_file, &ca, err)
	            ?: read_credential(config->token_file, &token, err);
	if (r < 0)
		return r;
	request.server = config->server;
	request.ca = ca.data;
	request.token = token.data;
	request.node = config->node;
	request.timeout_ms = config->timeout_ms;
	r = exchange(&request, reply, err);
	explicit_bzero(token.data, token.size);
	return r;
}
