/* SPDX-License-Identifier: Apache-2.0 */
/* `bench-slow-open NANOSECONDS PIN` delays every open in a guest until PIN is removed. */
#include <err.h>

#include "tests/bench/slow_open.skel.h"

int main(int argc, char **argv)
{
	struct slow_open_bpf *hook;

	if (argc != 3)
		errx(2, "usage: bench-slow-open NANOSECONDS PIN");
	hook = slow_open_bpf__open_and_load();
	if (!hook)
		err(1, "cannot load the hook");
	hook->bss->delay_ns = strtoull(argv[1], NULL, 10);
	if (slow_open_bpf__attach(hook) || bpf_link__pin(hook->links.slow_open, argv[2]))
		err(1, "cannot attach the hook");
	slow_open_bpf__destroy(hook);
	return 0;
}
