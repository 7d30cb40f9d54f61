/* SPDX-License-Identifier: Apache-2.0 */
/* What the files of a session share. */
#pragma once

#include "agent/run/detach_keys.h"
#include "agent/run/prompt.h"
#include "agent/run/relay.h"
#include "agent/run/session.h"

#define STREAMS 3

/* Times are on CLOCK_MONOTONIC, and 0 when nothing is due. */
struct session {
	const char *state_dir;
	struct channel channel;
	const Corpoclaw__Request *request;
	char *sandbox;
	bool terminal;    /* ours is the command's */
	bool interrupted; /* from the keyboard */
	int signal_fd;
	struct relay relays[STREAMS];
	struct held_replies held;

	bool detachable;
	bool open[STREAMS]; /* as the supervisor has it */
	struct detach_keys keys;
	bool detaching;
	uint64_t release_at; /* of the keys that are held back */
	uint64_t resize_at;
};

/* session.c: sends the request, and serves what follows. */
int session_follow(struct session *session, const char *state_dir, Corpoclaw__Request *request,
                   struct error *err);
void session_send(struct session *session, Corpoclaw__Request request);
void session_send_size(struct session *session, unsigned int narrower_by);

/* detaching.c */
/* Sets the caller's terminal up, at the start and after a stop. */
void detaching_take_terminal(const struct session *session);
void detaching_begin(struct session *session, const Corpoclaw__RunStarted *started);
void detaching_redraw(struct session *session);
/* In place of relay_step() for the input. */
void detaching_step_input(struct session *session);
/* Does what is due. Returns the timeout for poll(). */
int detaching_attend(struct session *session);
int detaching_finish(struct session *session, const Corpoclaw__Detached *detached,
                     struct error *err);
