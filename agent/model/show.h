/* SPDX-License-Identifier: Apache-2.0 */
/* A policy's models in its sandbox: a folder in Ollama's layout, with a mount for each file. */
#pragma once

#include "base/error.h"

struct supervisor;

/* Checks them, holds them for as long as this process lives, and adds them to its own files. */
int models_show(struct supervisor *supervisor, struct error *err);
