/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/cli/examples.h"

const struct cli_example *const cli_examples[] = {
	run_examples, policy_examples, evidence_examples, platform_examples, NULL,
};
