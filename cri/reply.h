/* SPDX-License-Identifier: Apache-2.0 */
/* What comes back on a gRPC call with one answer, in whatever pieces HTTP/2 delivers it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/reader.h"

#define GRPC_MESSAGE_MAX (16u << 20) /* the kubelet's limit too */
#define GRPC_COMPLAINT_MAX 1024      /* a longer one is cut */
#define GRPC_PREFIX_SIZE 5           /* a flag for compression, and the length */

/* Starts zeroed. */
struct grpc_reply {
	struct buffer body;
	struct buffer complaint;
	bool too_large;
	bool has_status;
	unsigned int status;
};

void grpc_reply_add_header(struct grpc_reply *reply, const char *name, size_t name_size,
                           const char *value, size_t value_size);
void grpc_reply_add_data(struct grpc_reply *reply, const void *data, size_t size);
/* For a stream of answers: once the first is whole, makes it the only one and returns true. */
bool grpc_reply_keep_first(struct grpc_reply *reply);
/* Once the stream has ended. `message` points into the reply. The server's words come escaped. */
int grpc_reply_finish(const struct grpc_reply *reply, struct reader *message, struct error *err);
void grpc_reply_free(struct grpc_reply *reply);
