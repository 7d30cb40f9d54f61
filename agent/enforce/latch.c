/* SPDX-License-Identifier: Apache-2.0 */
/* The supervisor's side of the latch. bpf/sandbox.h has the kernel's. */
#include <sched.h>

#include "agent/enforce/enforcer.h"

static void latch_from(struct sandbox *state, uint32_t before, const struct kernel_report *cause)
{
	if (!__sync_bool_compare_and_swap(&state->state, before,
	                                  cause ? SANDBOX_LATCHING : SANDBOX_STOPPED) ||
	    !cause)
		return;
	state->cause = *cause;
	__atomic_store_n(&state->state, SANDBOX_LATCHED, __ATOMIC_RELEASE);
}

void enforcer_latch(struct enforcer *enforcer, const struct kernel_report *cause)
{
	latch_from(enforcer->state, SANDBOX_RUNNING, cause);
}

void enforcer_blame(struct enforcer *enforcer, const struct kernel_report *cause)
{
	enforcer_latch(enforcer, cause);
	latch_from(enforcer->state, SANDBOX_STOPPED, cause);
}

const struct kernel_report *enforcer_violation(const struct enforcer *enforcer)
{
	uint32_t state;

	/* Another CPU is a few instructions from finishing. */
	while ((state = __atomic_load_n(&enforcer->state->state, __ATOMIC_ACQUIRE)) ==
	       SANDBOX_LATCHING)
		sched_yield();
	return state == SANDBOX_LATCHED ? &enforcer->state->cause : NULL;
}
