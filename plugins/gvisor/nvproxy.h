/* SPDX-License-Identifier: Apache-2.0 */
/* NVIDIA GPUs through gVisor's nvproxy, which passes their ioctls on to the host's driver. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "base/strings.h"

struct nvproxy {
	char version[32];         /* the driver's */
	struct strings nodes;     /* the same paths inside as outside; none without a GPU */
	struct strings libraries; /* on the host */
};

/* Refuses GPUs that cannot be proxied. `addresses` may be NULL. */
int nvproxy_plan(const char *const *addresses, struct nvproxy *out, struct error *err);
void nvproxy_configure(const struct nvproxy *nvproxy, json_t *config);
/* On the stage, while its folder for /dev can be written. */
int nvproxy_prepare(const struct nvproxy *nvproxy, struct error *err);
/* Copies an environment, with the driver's libraries last on the loader's path. */
void nvproxy_extend_environment(const char *const *environment, struct strings *out);
