/* SPDX-License-Identifier: Apache-2.0 */
/* Evidence is a stranger's bytes, so a child without privilege, files or network judges it. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "schemas/attestation.pb-c.h"

struct judging {
	pid_t pid; /* 0 when there is no child */
	int ended; /* readable once judging_finish() will not block */
	int answer;
};

/* Runs in the child, which can read the one descriptor that it was given. NULL is a failure. */
typedef const ProtobufCMessage *judging_work(const void *context);

/* `id` becomes the child's user, if the caller is root. `input` may be -1. */
int judging_start(struct judging *judging, uid_t id, int input, judging_work *work,
                  const void *context, struct error *err);
/* Ends the child. The caller frees *out with message_free(). */
int judging_finish(struct judging *judging, const ProtobufCMessageDescriptor *type, void **out,
                   struct error *err);
void judging_abandon(struct judging *judging);

/* Work that gives a verdict, in such a child, as `nobody`. It waits for a minute at most. */
int judging_await(judging_work *work, const void *context, Attest__Verdict **out,
                  struct error *err);
/* The same for attestation_judge(). */
int judging_judge(const Attest__Case *question, Attest__Verdict **out, struct error *err);
