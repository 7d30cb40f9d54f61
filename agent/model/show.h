/* SPDX-License-Identifier: Apache-2.0 */
/* A policy's models in its sandbox: a folder in Ollama's layout, with a mount for each file. */
#pragma once

#include "base/error.h"
#include "base/strings.h"

struct supervisor;

struct shown_models {
	struct strings pins; /* "NAME@DIGEST" */
	int *holds;          /* of their records */
	size_t hold_count;
};

/* Checks them, holds them, and adds them to the sandbox's own files. */
int models_show(struct supervisor *supervisor, struct error *err);
/* Lets the store delete those that have been removed. */
void models_release(struct shown_models *models);
