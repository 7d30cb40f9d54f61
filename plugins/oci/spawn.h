/* SPDX-License-Identifier: Apache-2.0 */
/* Starting the runtime's process. */
#pragma once

#include "plugins/oci/sandbox.h"

struct spawn_files {
	int log;     /* takes all that the runtime prints, and why it could not be run */
	int control; /* init's end */
	int launch;
	int execs; /* init's end */
};

/* Writes the bundle and returns the runtime's pid. */
int spawn_runtime(const struct oci_runtime *runtime, const char *program,
                  const struct corpoclaw_spec *spec, const struct spawn_files *files,
                  struct error *err);
