/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A supervisor's clients coming and going. The client that is attached has the command's pipes, and
 * the supervisor keeps copies, which it reads only while there is none.
 */
#pragma once

#include <stdbool.h>

#include "agent/api/channel.h"
#include "base/error.h"
#include "schemas/supervisor.pb-c.h"

struct supervisor;

/* Gives the first client its RunStarted and the pipes, or with `detach` lets it go. */
int attachment_begin(struct supervisor *supervisor, Corpoclaw__RunStarted *started);
/* True if the attached client's request was one about its attachment. */
bool attachment_hear(struct supervisor *supervisor, const Corpoclaw__Request *request);
/* Answers the caller of an attach, a wait or an exec. */
void attachment_visit(struct supervisor *supervisor, const Corpoclaw__Visit *visit);
/* What to poll for that stream, or -1. */
int attachment_output_fd(const struct supervisor *supervisor, int stream);
void attachment_collect(struct supervisor *supervisor);
/* These two pass on to everyone else what the attached client is told. */
void attachment_tell(const Corpoclaw__Reply *notice);
void attachment_end(struct supervisor *supervisor, const Corpoclaw__Reply *ended);

/* Writes an `admin` event of this sandbox's out. */
int attachment_log(struct supervisor *supervisor, const char *action, const char *actor,
                   const char *detail, struct error *err);
/* Logs that, and tells the caller why. */
void attachment_refuse(struct supervisor *supervisor, struct channel *caller, const char *action,
                       const char *actor, const struct error *why);
