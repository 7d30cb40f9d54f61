/* SPDX-License-Identifier: Apache-2.0 */
/* The container that an OCI hook is called for. Pure: it opens nothing. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"
#include "base/error.h"
#include "schemas/pod.pb-c.h"

/* Starts zeroed. The messages borrow from the two trees. */
struct hooked_container {
	json_t *state;
	json_t *spec;
	Corpoclaw__PodContainerRequest request; /* pod_id is empty if it is no pod's workload */
	Corpoclaw__PodFacts pod;
};

/* The hook's standard input. Returns 1 if it lacks the annotations, which config.json has. */
int container_read_state(const struct buffer *text, struct hooked_container *out,
                         struct error *err);
int container_read_spec(const char *path, const struct buffer *text, struct hooked_container *out,
                        struct error *err);
void container_free(struct hooked_container *container);
