/* SPDX-License-Identifier: Apache-2.0 */
/* Who has a card open. Nodes are told by their numbers, since a container has its own /dev. */
#include <dirent.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "agent/gpu/card.h"
#include "base/alloc.h"
#include "base/file.h"

#define NVIDIA_MAJOR 195

struct nodes {
	dev_t *numbers;
	size_t count;
};

static void add_function(const struct pci_function *function, struct nodes *nodes)
{
	static const char *const places[] = { "drm/*", "accel/*", "graphics/*", "sound/*/*",
		                              "vfio-dev/*" };
	const char *address = function->address.text;
	struct sysfs_text minor = nvidia_information(address, "Device Minor");
	_cleanup_(strings_free) struct strings files = {};

	if (*minor.text)
		*ARRAY_PUSH(nodes->numbers, nodes->count) =
			makedev(NVIDIA_MAJOR, strtoul(minor.text, NULL, 10));
	for (size_t i = 0; i < ARRAY_SIZE(places); i++)
		sysfs_match(&files, PCI_DEVICES "/%s/%s/dev", address, places[i]);
	if (*function->group.text)
		sysfs_match(&files, "/sys/class/vfio/%s/dev", function->group.text);
	for (size_t i = 0; i < files.count; i++) {
		dev_t number;

		if (sysfs_parse_node(sysfs_read("%s", files.items[i]).text, &number))
			*ARRAY_PUSH(nodes->numbers, nodes->count) = number;
	}
}

static bool has_open(const char *process, const struct nodes *nodes)
{
	_cleanup_free_ char *path = xasprintf("%s/fd", process);
	DIR *folder = opendir(path);
	const struct dirent *entry;
	bool found = false;
	struct statx status;

	if (!folder)
		return false;
	while (!found && (entry = readdir(folder))) {
		/* Asks no file server, which could be a user's and never answer. */
		if (statx(dirfd(folder), entry->d_name, AT_STATX_DONT_SYNC, STATX_TYPE, &status) <
		            0 ||
		    !S_ISCHR(status.stx_mode))
			continue;
		for (size_t i = 0; i < nodes->count; i++)
			found |= nodes->numbers[i] ==
			         makedev(status.stx_rdev_major, status.stx_rdev_minor);
	}
	closedir(folder);
	return found;
}

/* NVIDIA's daemons keep each GPU open and compute nothing. The kernel cuts their names short. */
static bool only_tends(const char *program)
{
	return !strcmp(program, "nvidia-persiste") || !strcmp(program, "nv-fabricmanage") ||
	       !strcmp(program, "nv-hostengine");
}

bool card_find_user(const struct card *card, enum gpu_mechanism mechanism, struct card_user *out)
{
	_cleanup_(strings_free) struct strings processes = {};
	struct nodes nodes = {};
	bool found = false;

	for (size_t i = 0; i < (mechanism == GPU_VFIO ? card->function_count : 1); i++)
		add_function(&card->functions[i], &nodes);
	if (nodes.count)
		sysfs_match(&processes, "/proc/[0-9]*");
	for (size_t i = 0; !found && i < processes.count; i++) {
		if (!has_open(processes.items[i], &nodes))
			continue;
		out->pid = (int)strtol(basename(processes.items[i]), NULL, 10);
		out->program = sysfs_read("%s/comm", processes.items[i]);
		found = mechanism == GPU_VFIO || !only_tends(out->program.text);
	}
	free(nodes.numbers);
	return found;
}
