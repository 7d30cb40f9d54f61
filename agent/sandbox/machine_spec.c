/* SPDX-License-Identifier: Apache-2.0 */
/* What a virtual machine's launch has that a container's start does not. */
#include <sys/stat.h>

#include "agent/sandbox/supervisor.h"
#include "base/alloc.h"
#include "base/text.h"

#define EMPTY_ROOT SLOT_MOUNTS "/empty"
#define TCG_WARNING \
	"TCG is no security boundary: QEMU does not defend its emulation against a guest"

const char *supervisor_root_image(const struct supervisor *supervisor)
{
	if (!supervisor->machine.template.root_disk)
		return supervisor->image.root;
	mkdir(EMPTY_ROOT, 0755);
	return EMPTY_ROOT;
}

/* One that lies in an earlier one comes with that. */
static void share(struct strings *shares, size_t folders, const char *path)
{
	for (size_t i = 0; i < MIN(folders, shares->count); i++)
		if (text_path_below(path, shares->items[i]))
			return;
	strings_add(shares, xstrdup(path));
}

/* A warm-up's home and temporary folders are on its disk, so that what it puts there is kept. */
static void list_shares(struct supervisor *supervisor, struct strings *shares)
{
	const struct rootfs *rootfs = &supervisor->rootfs;
	const struct strings *toolchains = &supervisor->files.toolchains;
	bool warms_up = supervisor->machine.description.save_to;
	size_t folders;

	if (warms_up)
		share(shares, 0, supervisor->workspace_options.path);
	for (size_t i = 0; !warms_up && i < rootfs->mount_count; i++)
		share(shares, SIZE_MAX, rootfs->mounts[i]->target);
	for (size_t i = 0; i < toolchains->count; i++)
		share(shares, SIZE_MAX, toolchains->items[i]);
	if (supervisor->extras.file_count)
		share(shares, SIZE_MAX, ROOTFS_OWN_FOLDER);
	folders = shares->count;
	if (supervisor->extras.authority)
		share(shares, folders, ROOTFS_USUAL_BUNDLE);
	for (size_t i = 0; i < supervisor->extras.file_count; i++)
		if (supervisor->extras.files[i].also_at)
			share(shares, folders, supervisor->extras.files[i].also_at);
	for (size_t i = 0; !warms_up && i < rootfs->masked_count; i++)
		share(shares, folders, rootfs->masked_paths[i]);
}

void supervisor_describe_machine(struct supervisor *supervisor)
{
	static const char *const no_command[] = { NULL };
	struct machine *machine = &supervisor->machine;
	struct corpoclaw_spec *spec = &supervisor->spec;
	uint64_t wanted = supervisor->policy->limits.memory_bytes;

	if (machine->template.root_disk)
		list_shares(supervisor, &machine->shares);
	spec->shares = strings_list(&machine->shares);
	spec->privileged = supervisor->policy->privileged || machine->description.save_to;
	if (spec->privileged)
		spec->uid = spec->gid = 0;
	if (machine->description.save_to && supervisor->request->without_command)
		spec->argv = no_command;

	supervisor_add_mechanism(supervisor, "accel", machine->description.emulate ? "tcg" : "kvm",
	                         machine->description.emulate ? TCG_WARNING : NULL);
	if (machine->description.emulate)
		supervisor_notice(supervisor, "warning: " TCG_WARNING);
	if (wanted > machine->description.memory_bytes)
		supervisor_notice(supervisor,
		                  "template %s has %llu MiB, which is less than limits.memory",
		                  machine->template.name,
		                  (unsigned long long)machine->description.memory_bytes >> 20);
}

void supervisor_name_machine(const struct supervisor *supervisor, Corpoclaw__SandboxStart *start)
{
	static const char *const origins[] = {
		[MACHINE_NONE] = "",
		[MACHINE_COLD] = "cold",
		[MACHINE_RESTORED] = "restored",
		[MACHINE_POOLED] = "pool",
	};
	const struct template *template = &supervisor->machine.template;

	start->boot = (char *)origins[supervisor->machine.origin];
	start->template_ = template->name ?: "";
	start->template_digest = template->digest ?: "";
	if (template->image)
		start->image = template->image;
}
