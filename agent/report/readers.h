/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Who could have read what a sandbox was given, such as a prompt. A sandbox's story gets `readers`:
 * `host`, which is "open" or "shut", and a list of `parties`.
 */
#pragma once

#include "agent/report/fact.h"

#define PARTIES_SHOWN_MAX 20 /* of each kind, in one sandbox */

/* `attested` is from attestations_add(), for such a record. */
void readers_add(json_t *story, const struct log_record *record, const Corpoclaw__Event *event,
                 const json_t *attested);
