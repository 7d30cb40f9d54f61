/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A sandbox under an OCI runtime. The runtime starts init and leaves; from then on the plugin talks
 * to init alone. A plugin describes its runtime and takes its entry points from here.
 */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "plugins/plugin.h"
#include "wire/launch.h"

struct oci_runtime {
	const char *program;
	const char *install_hint;
	const char *const *arguments; /* between the program and the sandbox's id */
	bool moves_init;              /* from the cgroup `runtime` to `workload` */
	/* Adds the runtime's own part to config.json. */
	int (*configure)(const struct corpoclaw_spec *spec, json_t *config, struct error *err);
	/* In the child, on the stage, just before the runtime is executed. */
	int (*prepare)(const struct corpoclaw_spec *spec, struct error *err);
	/*
	 * While the runtime starts: adds flags and filters, which the caller frees, and reports
	 * what holds each rule.
	 */
	int (*confine)(const struct corpoclaw_spec *spec, struct launch *launch, struct error *err);
};

int oci_probe(const struct oci_runtime *runtime, struct corpoclaw_message *message);
int oci_start(const struct oci_runtime *runtime, const struct corpoclaw_spec *spec,
              struct corpoclaw_sandbox **out, struct corpoclaw_message *message);
int oci_poll_fd(struct corpoclaw_sandbox *sandbox);
int oci_wait(struct corpoclaw_sandbox *sandbox, int *status, struct corpoclaw_message *message);
int oci_signal(struct corpoclaw_sandbox *sandbox, int number);
int oci_resize(struct corpoclaw_sandbox *sandbox, uint16_t rows, uint16_t columns);
int oci_open_exec_line(struct corpoclaw_sandbox *sandbox, struct corpoclaw_message *message);
void oci_destroy(struct corpoclaw_sandbox *sandbox);
