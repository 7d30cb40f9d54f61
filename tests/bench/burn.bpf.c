/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* For the benchmark's controls: takes time over each packet, and passes it. */
#include <linux/bpf.h>
#include <linux/pkt_cls.h>

#include <bpf/bpf_helpers.h>

#define SPINS_MAX (1 << 16) /* a few milliseconds */

char LICENSE[] SEC("license") = "Dual BSD/GPL";

__u64 burn_ns;

static long spin(__u32 round, const __u64 *deadline)
{
	return bpf_ktime_get_ns() >= *deadline;
}

SEC("tc")
int burn(struct __sk_buff *skb)
{
	__u64 deadline;

	if (burn_ns) {
		deadline = bpf_ktime_get_ns() + burn_ns;
		bpf_loop(SPINS_MAX, spin, &deadline, 0);
	}
	return TC_ACT_UNSPEC;
}
