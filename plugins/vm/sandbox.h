/* SPDX-License-Identifier: Apache-2.0 */
/* What the files of this folder share. */
#pragma once

#include "plugins/oci/control.h"
#include "plugins/vm/bridge.h"
#include "wire/order.h"

enum phase {
	PHASE_WAKING,
	PHASE_READY,
	PHASE_REHEARSING,
	PHASE_LAUNCHED,
};

struct corpoclaw_sandbox {
	const struct vmm *vmm;
	struct vm vm;
	struct bridge bridge;
	struct control control;
	int file_server; /* a pidfd */
	int poll_fd;
	enum phase phase;
	bool rehearsed;
	int result; /* the status or the error, and -EAGAIN until there is one */
	struct error failure;
};

/* streams.c */
int streams_open(struct corpoclaw_sandbox *sandbox, struct error *err);
/* Makes poll_fd() readable along with `fd`, unless that is negative. */
int streams_watch(const struct corpoclaw_sandbox *sandbox, int fd);
int streams_attach_sensor(const struct corpoclaw_sandbox *sandbox,
                          const struct corpoclaw_spec *spec);
int streams_serve_files(struct corpoclaw_sandbox *sandbox, const struct corpoclaw_spec *spec,
                        struct error *err);

/* rehearsal.c */
int rehearsal_begin(struct corpoclaw_sandbox *sandbox, struct error *err);
int rehearsal_end(struct corpoclaw_sandbox *sandbox, struct error *err);

/* orders.c. Only the first three may block, and that for a limited time. */
int orders_call(const struct corpoclaw_sandbox *sandbox, struct error *err);
int orders_wake(const struct corpoclaw_sandbox *sandbox, struct error *err);
int orders_launch(const struct corpoclaw_sandbox *sandbox, const struct buffer *order,
                  struct error *err);
int orders_describe_launch(const struct corpoclaw_sandbox *sandbox,
                           const struct corpoclaw_spec *spec, struct buffer *order,
                           struct error *err);
int orders_tell_init(const struct corpoclaw_sandbox *sandbox, enum init_message_type type,
                     uint16_t value, uint16_t detail);
int orders_park(const struct corpoclaw_sandbox *sandbox);

/* hearing.c: takes what the guest has said and what has become of the VMM, and never blocks. */
void hearing_take(struct corpoclaw_sandbox *sandbox);
/* The one call here that blocks. Its error is in sandbox->failure. */
int hearing_await_parked(struct corpoclaw_sandbox *sandbox, int timeout_ms);
/*
 * Gives `result`, unless the jail has stopped the VMM: that is the cause of whatever else failed.
 */
int hearing_check_alarm(struct corpoclaw_sandbox *sandbox, int result, struct error *err);
