/* SPDX-License-Identifier: Apache-2.0 */
/* The keys that detach a client, and finding them among what is typed. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"
#include "base/error.h"

#define DETACH_KEYS_MAX 8

/* A zeroed struct has none. */
struct detach_keys {
	char keys[DETACH_KEYS_MAX];
	size_t count;
	size_t held; /* of its first keys, typed and not passed on yet */
};

/* "ctrl-p,ctrl-q" or "none". NULL stands for CORPOCLAW_DETACH_KEYS, or else the former. */
int detach_keys_parse(const char *text, struct detach_keys *out, struct error *err);
/* Appends what is for the sandbox. True once the sequence is whole; what follows is dropped. */
bool detach_keys_sift(struct detach_keys *keys, const char *typed, size_t size, struct buffer *out);
/* The rest of the sequence has not come. */
void detach_keys_release(struct detach_keys *keys, struct buffer *out);
