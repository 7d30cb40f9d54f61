/* SPDX-License-Identifier: Apache-2.0 */
/* A plugin that is runc's but says that it takes GPUs, so that a sandbox can run on a fake one. */
#include <dlfcn.h>

#include "plugins/plugin.h"

/* These two are read from the file, before it is loaded. */
__attribute__((visibility("default"))) struct corpoclaw_plugin
	borrower __asm__("corpoclaw_plugin") = { .abi = CORPOCLAW_PLUGIN_ABI,
	                                         .size = sizeof(borrower) };

__attribute__((constructor)) static void copy_runc(void)
{
	void *runc = dlopen(RUNC_PLUGIN, RTLD_NOW | RTLD_LOCAL);
	const struct corpoclaw_plugin *real = runc ? dlsym(runc, "corpoclaw_plugin") : NULL;

	if (!real)
		return;
	borrower = *real;
	borrower.name = BORROWER_NAME;
	borrower.flags |= BORROWER_FLAG;
}
