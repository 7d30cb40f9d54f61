/* SPDX-License-Identifier: Apache-2.0 */
/*
 * QEMU's control protocol, on a stream socket: a line of JSON for each answer or event. A QEMU that
 * its guest has broken into is on the other end.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

#define QMP_LINE_MAX (64u << 10)

struct qmp {
	int fd;               /* borrowed */
	uint64_t deadline_ns; /* CLOCK_MONOTONIC; for all that is done with this struct */
	struct buffer input;
	bool migrated; /* an event has said so */
};

void qmp_free(struct qmp *qmp);
/* Gives the version that QEMU greets with, as 100 * major + minor. */
int qmp_read_greeting(struct qmp *qmp, struct error *err);
/* Sends commands of ours, one to a line, and waits until each has succeeded. `fd` may be -1. */
int qmp_run(struct qmp *qmp, const char *commands, int fd, struct error *err);
/* Sends one command, and gives what it returns. The caller frees that. */
int qmp_ask(struct qmp *qmp, const char *command, json_t **answer, struct error *err);
/* Needs the capability `events`. */
int qmp_await_migration(struct qmp *qmp, struct error *err);
