/* SPDX-License-Identifier: Apache-2.0 */
/* One gRPC call over a Unix socket, on a connection of its own. It blocks until its deadline. */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

/* TLS around the connection. Both calls answer as send() and recv() do. */
struct grpc_tunnel {
	ssize_t (*send)(void *context, const void *data, size_t size);
	ssize_t (*receive)(void *context, void *data, size_t size);
	void *context;
};

struct grpc_call {
	const char *socket; /* whoever listens there must be root, or the caller's own user */
	const char *method; /* "/package.Service/Method" */
	const char *space;  /* containerd's namespace, or NULL */
	const char *flag;   /* a header to set to "true" in place of that, or NULL */
	bool streams;       /* the first of its answers is taken */
	const struct grpc_tunnel *tunnel; /* or NULL */
	unsigned int timeout_ms;
	const int *interrupt; /* NULL, or a descriptor that, once readable, ends the call with
	                         -EINTR */
	const ProtobufCMessage *request;
	const ProtobufCMessageDescriptor *answer; /* NULL to ignore it */
};

/*
 * `answer` is the address of a pointer to that type, for grpc_freep(). -ECONNREFUSED if nobody
 * listens, -ETIMEDOUT, or the server's status: -ENOENT, -EEXIST, -EBUSY (a precondition),
 * -ENOSYS...
 */
int grpc_call(const struct grpc_call *call, void *answer, struct error *err);
/* The same on a connected, non-blocking stream. */
int grpc_call_on(int fd, const struct grpc_call *call, void *answer, struct error *err);

/* The pid of whoever listens, or 0 if that is outside our PID namespace. */
int grpc_find_server(const char *socket, struct error *err);

void grpc_freep(void *answer);
#define _cleanup_grpc_ __attribute__((cleanup(grpc_freep)))
