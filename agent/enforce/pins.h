/* SPDX-License-Identifier: Apache-2.0 */
/* The folder on bpffs where one agent's programs and maps outlive it. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/*
 * Under /sys/fs/bpf where that is mounted, else on a bpffs of our own at STATE/bpf. `tag` tells
 * this state directory from others. The caller frees the path.
 */
int pins_root_open(const char *state_dir, const char *tag, char **out, struct error *err);
/* Unpins each set of programs under `root` that `in_use` does not claim. */
void pins_prune(const char *root, bool (*in_use)(void *context, const char *directory),
                void *context);
/* Unpins everything, and undoes pins_root_open(). */
void pins_root_remove(const char *root);

/* Takes turns with other supervisors. Returns the descriptor that holds the lock. */
int pins_lock(const char *directory);

int pin_create(const char *directory, const char *name, int fd);
/* Returns the descriptor. */
int pin_open(const char *directory, const char *name);
/* Sets an element of a pinned map or, if `value` is NULL, deletes it. */
int pinned_map_set(const char *directory, const char *name, const void *key, const void *value);
