/* SPDX-License-Identifier: Apache-2.0 */
/* The examples of `corpoclaw`, by role. Those of one command stand together. */
#pragma once

#include "agent/cli/help.h"

extern const struct cli_example run_examples[];
extern const struct cli_example policy_examples[];
extern const struct cli_example evidence_examples[];
extern const struct cli_example platform_examples[];
