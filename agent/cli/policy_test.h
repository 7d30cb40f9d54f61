/* SPDX-License-Identifier: Apache-2.0 */
/* The two halves of `policy test`. Each returns an exit status. */
#pragma once

#include "agent/cli/detect.h"
#include "policy-compiler/policy.h"

struct test_options {
	const char *tests, *workspace, *junit;
	bool json, replay, any_policy;
	const char *policy_name;
	struct detect_options source;
};

int policy_test_expectations(const struct policy *policy, const struct test_options *options);
int policy_test_replay(const struct policy *policy, const struct test_options *options);
