/* SPDX-License-Identifier: Apache-2.0 */
/* `--allow HOST[:PORT]`: a TLS rule for one run, as an addition to the policy. */
#pragma once

#include "base/error.h"
#include "base/strings.h"
#include "schemas/api.pb-c.h"

#define ALLOW_HOSTS_MAX 64

int allow_add(Corpoclaw__PolicyInput *input, const char *const *hosts, struct error *err);
/* Appends "HOST:PORT" for each that was added so, whatever the bounds leave of it. */
void allow_list(const Corpoclaw__PolicyInput *input, struct strings *out);
