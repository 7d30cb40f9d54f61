/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* A hook that only wastes time, for the controls. With no delay, it is the least a hook can cost.
 */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#define TURNS_MAX (1 << 23)

char LICENSE[] SEC("license") = "Dual BSD/GPL";

__u64 delay_ns;

static long is_past(__u32 turn, const __u64 *end_ns)
{
	return bpf_ktime_get_ns() >= *end_ns;
}

SEC("lsm/file_open")
int slow_open(void *context)
{
	__u64 end_ns = delay_ns;

	if (!end_ns)
		return 0;
	end_ns += bpf_ktime_get_ns();
	bpf_loop(TURNS_MAX, is_past, &end_ns, 0);
	return 0;
}
