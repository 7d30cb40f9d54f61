/* SPDX-License-Identifier: Apache-2.0 */
/*
 * One fetch of a secret, by a child. Every copy but the last is made in that child's memory, and
 * nothing that it waits for holds up its parent.
 */
#pragma once

#include "agent/secret/source.h"
#include "base/guarded.h"

struct secret_fetch {
	int fd; /* to poll for input; negative unless a fetch is under way */
	pid_t pid;
	uint64_t timeout_ms;
	uint64_t deadline_ns; /* on CLOCK_BOOTTIME */
	struct guarded inbox;
	size_t received;
};

#define SECRET_FETCH_INIT { .fd = -1 }

struct fetched_secret {
	struct guarded value;
	uint64_t expires_ns;
	struct secret_file file;
};

int secret_fetch_start(struct secret_fetch *fetch, const struct secret_request *request,
                       struct error *err);
/* -EINPROGRESS while it is under way. After any other result the caller ends it. */
int secret_fetch_collect(struct secret_fetch *fetch, struct fetched_secret *out, struct error *err);
/* Kills the child and all that it has started. */
void secret_fetch_end(struct secret_fetch *fetch);
/* All three, for a caller that can wait. */
int secret_fetch_now(const struct secret_request *request, struct fetched_secret *out,
                     struct error *err);
