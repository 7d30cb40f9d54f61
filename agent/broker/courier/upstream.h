/* SPDX-License-Identifier: Apache-2.0 */
/* The courier's connections to upstreams: only where the supervisor's plan leads. */
#pragma once

#include "base/error.h"
#include "schemas/enclave.pb-c.h"

/* `failed` hears why a dial has led nowhere, before its strand ends. */
void upstreams_open(void (*failed)(const Broker__Dial *dial));
/* Takes the order. */
int upstreams_follow(Broker__Order *order, struct error *err);
void upstream_dial(const Enclave__Frame *opening);
