/* SPDX-License-Identifier: Apache-2.0 */
#include <criterion/criterion.h>

#include "plugins/vm/vmm.h"

static int fail_to_fork(_unused_ struct vm *vm, struct error *err)
{
	return error_set(err, EAGAIN, "too many processes");
}

Test(vm, explains_a_boot_that_fails_with_eagain)
{
	const struct corpoclaw_spec spec = { .size = sizeof(spec) };
	const struct vmm vmm = { .boot = fail_to_fork };
	struct corpoclaw_sandbox *sandbox = NULL;
	struct corpoclaw_message message = {};

	cr_assert_eq(vm_boot(&vmm, &spec, &sandbox, &message), -EAGAIN);
	cr_assert_str_eq(message.text, "too many processes");
	cr_assert_null(sandbox);
}
