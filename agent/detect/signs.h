/* SPDX-License-Identifier: Apache-2.0 */
/* What one event says about a workload, in the words that detectors and baselines use. */
#pragma once

#include <stdbool.h>

#include "schemas/event.pb-c.h"

#define SIGN_SIZE 256

struct sign {
	char text[SIGN_SIZE];
};

/* "make > cc". A program outside the system's folders is "./name" or "elsewhere/name". */
struct sign sign_launch(const Corpoclaw__Exec *exec, const char *workspace);
/* Whether the program packs or encodes, by its name and arguments. Unpacking does not count. */
bool sign_packs(const Corpoclaw__Exec *exec);
/* The name, or else the address. Behind a proxy it is the CONNECT's target. */
struct sign sign_destination(const Corpoclaw__Connection *connection);
/* Whether the file is among the workspace's tests or packages, where keys are made for show. */
bool sign_is_specimen(const char *path, const char *workspace);
/* Whether a file or folder of this name is one that tools make and remove. */
bool sign_is_disposable(const char *name, bool is_folder);
