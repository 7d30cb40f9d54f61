/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The seccomp programs that init installs. The kernel runs both and takes the stricter verdict.
 * Each covers every ABI that the machine can run. The caller frees out->filter.
 */
#pragma once

#include <linux/filter.h>
#include <stdbool.h>
#include <stdint.h>

struct filter_options {
	uint64_t socket_families; /* bit N: address family N may be used */
	bool kill_on_module_call;
	bool allow_namespaces;
	bool allow_module_calls;
	bool pretend_chown; /* it succeeds, and changes nothing */
	bool hide_xattrs;   /* reading one fails as on a filesystem without them */
	bool allow_setid_bits;
};

/* Which calls exist at all for a workload on a Linux kernel, the host's or a guest's. */
int filter_compile_allowlist(struct sock_fprog *out);
/* What is refused by its arguments or by the policy. Everything else passes. */
int filter_compile_rules(const struct filter_options *options, struct sock_fprog *out);
