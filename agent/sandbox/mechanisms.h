/* SPDX-License-Identifier: Apache-2.0 */
/* What mechanisms.c and mechanisms_paths.c share. */
#pragma once

#include "agent/sandbox/supervisor.h"

/* For a rule that the guest's kernel holds. With `host`, something of the host's holds it too. */
void mechanisms_add_in_guest(struct supervisor *supervisor, const char *rule, const char *mechanism,
                             const char *host);
bool mechanisms_have_landlock(const struct supervisor *supervisor);
void mechanisms_add_path_rules(struct supervisor *supervisor);
