/* SPDX-License-Identifier: Apache-2.0 */
/* What a route has used up and been given. It outlasts plans, and lives as long as the process. */
#pragma once

#include <stdbool.h>

#include "agent/broker/proxy/headers.h"
#include "schemas/broker.pb-c.h"

#define RATE_SLICES 64
#define COOKIES_MAX 256
#define COOKIE_DIGEST_SIZE 16

/* Requests close in time share a slice, and are forgotten with its last. Starts zeroed. */
struct rate_window {
	struct rate_slice {
		uint64_t first_ns, last_ns;
		uint32_t count;
	} slices[RATE_SLICES + 2];
	size_t slice_count;
	uint64_t total;
};

/* 0 if one more fits, and it is then counted; else the nanoseconds until it may. */
uint64_t rate_window_take(struct rate_window *window, uint32_t count, uint64_t period_ms,
                          uint64_t now_ns);

struct account {
	char *name;
	uint32_t *ports;
	size_t port_count;
	struct rate_window requests;
	uint64_t uploaded;
	uint8_t cookies[COOKIES_MAX][COOKIE_DIGEST_SIZE]; /* the latest that the upstream has set */
	size_t cookies_seen;
};

/* That of an earlier route with this name and one of these ports, or else a new one. */
struct account *account_of(const Broker__Route *route);
/* As rate_window_take(), under the terms' rate if they have one. */
uint64_t account_take_request(struct account *account, const Terms__Terms *terms);
bool account_may_upload(const struct account *account, const Terms__Terms *terms, uint64_t size);
void account_note_cookies(struct account *account, const struct headers *reply);
/* Whether the upstream has set each cookie in this value of a Cookie header. */
bool account_knows_cookies(const struct account *account, const char *cookies);
