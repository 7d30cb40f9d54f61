/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/sandbox/runtime.h"

#include <dlfcn.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/text.h"

const char *const runtime_names[] = { RUNTIME_AUTO,       "runc", "gvisor", "qemu", "firecracker",
	                              "cloud-hypervisor", NULL };

static int refuse_missing(const char *name, struct error *err)
{
	const char *nearest = text_nearest(name, runtime_names);

	if (!nearest)
		return error_set(err, ENOENT, "there is no runtime '%s'; try runc or gvisor", name);
	if (strcmp(nearest, name) != 0)
		return error_set(err, ENOENT, "there is no runtime '%s'; did you mean '%s'?", name,
		                 nearest);
	return error_set(err, ENOENT, "no %s plugin is installed", name);
}

int runtime_load(const char *lib_dir, const char *name, const struct corpoclaw_plugin **out,
                 struct error *err)
{
	_cleanup_free_ char *path = xasprintf("%s/plugins/%s.so", lib_dir, name);
	const struct corpoclaw_plugin *plugin;
	struct corpoclaw_message message = {};
	struct stat status;
	void *library;
	int r;

	if (name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-")] || stat(path, &status) < 0)
		return refuse_missing(name, err);
	if (status.st_mode & S_IWOTH)
		return error_set(err, EPERM, "anyone can write to %s, so it is not loaded", path);
	library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	plugin = library ? dlsym(library, "corpoclaw_plugin") : NULL;
	if (!plugin)
		return error_set(err, ELIBBAD, "cannot load a plugin: %s", dlerror());
	if (plugin->abi != CORPOCLAW_PLUGIN_ABI ||
	    plugin->size < offsetof(struct corpoclaw_plugin, destroy) + sizeof(plugin->destroy))
		return error_set(err, ELIBBAD, "%s is built for plugin ABI %u, and this is ABI %d",
		                 path, plugin->abi, CORPOCLAW_PLUGIN_ABI);

	r = plugin->probe(&message);
	error_format(err, 0, "%s", message.text);
	*out = plugin;
	return r;
}

int runtime_choose(const char *lib_dir, const char *requested, const struct policy *policy,
                   struct runtime_choice *out, struct error *err)
{
	const char *preferred =
		policy->trust == TRUST_UNTRUSTED ? "firecracker" : "cloud-hypervisor";
	int r;

	if (*requested && strcmp(requested, RUNTIME_AUTO) != 0) {
		if (!strcmp(requested, "runc") && policy->trust >= TRUST_AGENT)
			return error_set(err, EPERM,
			                 "the policy says `trust: %s`, and runc shares the host's "
			                 "kernel; use --runtime gvisor",
			                 policy->trust == TRUST_AGENT ? "agent" : "untrusted");
		return runtime_load(lib_dir, requested, &out->plugin, err);
	}

	/* A VMM's plugin passes its probe only once it has booted a guest here. */
	if (runtime_load(lib_dir, preferred, &out->plugin, NULL) == 0)
		return 0;
	out->preferred = preferred;
	r = runtime_load(lib_dir, "gvisor", &out->plugin, err);
	return r < 0 ? error_wrap(err, r,
	                          "--runtime auto found neither %s nor gvisor, and never picks "
	                          "runc by itself",
	                          preferred)
	             : 0;
}
