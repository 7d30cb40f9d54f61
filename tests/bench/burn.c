/* SPDX-License-Identifier: Apache-2.0 */
/*
 * burn DEVICE: slows what a sandbox sends, behind the filter on the host's end of its link.
 * Each line of input gives the nanoseconds for a packet, and is said back once it holds.
 */
#include <err.h>
#include <net/if.h>
#include <stdio.h>

#include "tests/bench/burn.skel.h"

int main(int argc, char **argv)
{
	LIBBPF_OPTS(bpf_tc_hook, hook, .attach_point = BPF_TC_INGRESS);
	LIBBPF_OPTS(bpf_tc_opts, filter, .priority = 2);
	struct burn_bpf *burner;
	char line[32];

	if (argc != 2)
		errx(2, "usage: burn DEVICE");
	hook.ifindex = (int)if_nametoindex(argv[1]);
	burner = hook.ifindex ? burn_bpf__open_and_load() : NULL;
	if (!burner)
		err(1, "%s", argv[1]);
	filter.prog_fd = bpf_program__fd(burner->progs.burn);
	bpf_tc_hook_create(&hook); /* where the filter is on clsact, that is there already */
	if (bpf_tc_attach(&hook, &filter) < 0)
		err(1, "cannot attach to %s", argv[1]);
	while (fgets(line, sizeof(line), stdin)) {
		burner->bss->burn_ns = strtoull(line, NULL, 10);
		fputs(line, stdout);
		fflush(stdout);
	}
	burner->bss->burn_ns = 0;
	burn_bpf__destroy(burner);
	return 0;
}
