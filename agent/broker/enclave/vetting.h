/* SPDX-License-Identifier: Apache-2.0 */
/* The host's plan is a wish. The enclave's broker gets only what its own configuration allows. */
#pragma once

#include "agent/secret/settings.h"
#include "base/error.h"
#include "policy-compiler/arena.h"
#include "schemas/broker.pb-c.h"

#define VETTED_ROUTES_MAX 1024

/* The index of the secret with that name, or -ENOENT. */
int vetting_find_secret(const struct secret_sources *sources, const char *name, struct error *err);
/*
 * The result is in the arena and borrows from `wish`. It has no token key and no system roots, and
 * a route with a secret has no roots.
 */
int vetting_make_plan(const struct secret_sources *sources, const Broker__Plan *wish,
                      struct arena *arena, Broker__Plan **out, struct error *err);
