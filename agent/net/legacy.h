/* SPDX-License-Identifier: Apache-2.0 */
/* The way through iptables-legacy's filter tables, on hosts that have them loaded. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* Whether each table that could drop a packet has our rules. Runs no program. */
bool legacy_is_current(void);
/* Makes our rules present or absent. Runs iptables-legacy only for a table that must change. */
int legacy_update(bool present, struct error *err);
