/* SPDX-License-Identifier: Apache-2.0 */
#include "plugins/gvisor/nvproxy.h"

#include <glob.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "plugins/oci/config.h"
#include "plugins/oci/program.h"
#include "plugins/oci/stage.h"

#define DRIVER_VERSION "/sys/module/nvidia/version"
#define DRIVER_FOLDER "/proc/driver/nvidia"
#define MINOR_LABEL "\nDevice Minor:"
#define NODE_PREFIX "/dev/nvidia"
#define CONTROL_NODE NODE_PREFIX "ctl"
#define MEMORY_NODE NODE_PREFIX "-uvm"
#define NVIDIA_MAJOR 195
#define CONTROL_MINOR 255
#define GPU_MINOR_MAX 247
#define OPEN_TO_ALL (S_IROTH | S_IWOTH)

#define LIBRARIES "/dev/driver" /* /dev is the runtime's, so no root needs a place for it */
#define STAGE_LIBRARIES "/run/driver"
#define LOADER_PATH "LD_LIBRARY_PATH="

/* What computing takes. A file's name ends with the driver's version, and its link's with `abi`. */
static const struct {
	const char *name, *abi;
} libraries[] = {
	{ "libcuda.so", "1" },
	{ "libnvidia-ml.so", "1" },
	{ "libnvidia-ptxjitcompiler.so", "1" },
	{ "libnvidia-nvvm.so", "4" },
	{ "libnvidia-opencl.so", "1" },
	{ "libnvidia-gpucomp.so", NULL },
};

static int read_version(struct nvproxy *nvproxy, struct error *err)
{
	_cleanup_buffer_ struct buffer text = {};
	int r = file_read(AT_FDCWD, DRIVER_VERSION, sizeof(nvproxy->version) - 1, &text);
	size_t length = text.size ? strspn(text.data, "0123456789.") : 0;

	if (r < 0 || !length)
		return error_errno(
			err, r ?: EBADMSG,
			"gVisor needs NVIDIA's driver on the host; cannot read " DRIVER_VERSION);
	memcpy(nvproxy->version, text.data, length);
	return 0;
}

/* The driver's interface changes with each release, so no nearby one will do. */
static int check_version(const char *version, struct error *err)
{
	_cleanup_free_ char *runsc = program_find("runsc");
	_cleanup_buffer_ struct buffer said = {}, listed = {};
	_cleanup_(strings_free) struct strings known = {};
	char *rest, *line;

	if (!runsc ||
	    program_ask((const char *[]){ runsc, "nvproxy", "list-supported-drivers", NULL },
	                &said) < 0)
		return error_set(
			err, EOPNOTSUPP,
			"`runsc nvproxy list-supported-drivers` fails; install a later runsc");
	for (rest = said.data; (line = strtok_r(rest, "\n", &rest));) {
		if (!strcmp(line, version))
			return 0;
		strings_add(&known, text_escaped(line));
	}
	if (known.count)
		qsort(known.items, known.count, sizeof(*known.items), strings_compare);
	for (size_t i = 0; i < known.count; i++)
		buffer_printf(&listed, " %s", known.items[i]);
	return error_set(err, EOPNOTSUPP,
	                 "this runsc does not know NVIDIA's driver %s; install a runsc that does, "
	                 "or one of these drivers:%s",
	                 version, listed.data ?: "");
}

/* gVisor opens it under the sandbox's ids, which are in no group of the host's. */
static int add_node(struct nvproxy *nvproxy, const char *path, struct error *err)
{
	struct stat status;

	if (stat(path, &status) < 0 || !S_ISCHR(status.st_mode))
		return error_set(err, ENODEV,
		                 "there is no device %s; `nvidia-modprobe -u -c 0` and "
		                 "`nvidia-smi` make them",
		                 path);
	if ((status.st_mode & OPEN_TO_ALL) != OPEN_TO_ALL)
		return error_set(err, EACCES, "gVisor cannot open %s; it needs the mode 0666",
		                 path);
	strings_add(&nvproxy->nodes, xstrdup(path));
	return 0;
}

static bool is_partitioned(unsigned long minor)
{
	_cleanup_free_ char *pattern =
		xasprintf(DRIVER_FOLDER "/capabilities/gpu%lu/mig/gi*", minor);
	glob_t found = {};
	bool any = glob(pattern, 0, NULL, &found) == 0;

	globfree(&found);
	return any;
}

static int add_gpu(struct nvproxy *nvproxy, const char *address, struct error *err)
{
	_cleanup_free_ char *path = xasprintf(DRIVER_FOLDER "/gpus/%s/information", address);
	_cleanup_buffer_ struct buffer text = {};
	int r = file_read(AT_FDCWD, path, 4096, &text);
	char *label = text.size ? strstr(text.data, MINOR_LABEL) : NULL, *end = NULL, node[32];
	unsigned long minor = label ? strtoul(label + strlen(MINOR_LABEL), &end, 10) : 0;

	if (r < 0)
		return error_errno(err, r,
		                   "NVIDIA's driver does not have the GPU %s; cannot read %s",
		                   address, path);
	if (!label || end == label + strlen(MINOR_LABEL) || minor > GPU_MINOR_MAX)
		return error_set(err, EBADMSG, "%s names no device minor", path);
	if (is_partitioned(minor))
		return error_set(err, EOPNOTSUPP,
		                 "the GPU %s has MIG instances, which gVisor cannot use; turn MIG "
		                 "off for it",
		                 address);
	snprintf(node, sizeof(node), NODE_PREFIX "%lu", minor);
	return add_node(nvproxy, node, err);
}

static char *find_library(const char *name, const char *version)
{
	static const char *const folders[] = { "/usr/lib/x86_64-linux-gnu",
		                               "/usr/lib/x86_64-linux-gnu/nvidia/current",
		                               "/usr/lib/aarch64-linux-gnu", "/usr/lib64" };

	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		_cleanup_free_ char *path = xasprintf("%s/%s.%s", folders[i], name, version);

		if (access(path, R_OK) == 0)
			return TAKE_PTR(path);
	}
	return NULL;
}

/* They must be of the driver's own release, so an image cannot bring them. */
static int find_libraries(struct nvproxy *nvproxy, struct error *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(libraries); i++) {
		char *path = find_library(libraries[i].name, nvproxy->version);

		if (path)
			strings_add(&nvproxy->libraries, path);
		else if (i == 0)
			return error_set(err, ENOENT,
			                 "the host has no %s.%s; install the driver's libraries",
			                 libraries[i].name, nvproxy->version);
	}
	return 0;
}

int nvproxy_plan(const char *const *addresses, struct nvproxy *out, struct error *err)
{
	int r;

	if (!addresses || !*addresses)
		return 0;
	r = read_version(out, err) ?: check_version(out->version, err);
	for (; !r && *addresses; addresses++)
		r = add_gpu(out, *addresses, err);
	r = r ?: add_node(out, CONTROL_NODE, err);
	r = r ?: add_node(out, MEMORY_NODE, err);
	return r ?: find_libraries(out, err);
}

/* The numbers are the sentry's, which chooses its own major for the memory node. */
static json_t *describe_node(const char *path)
{
	long minor = strtol(path + strlen(NODE_PREFIX), NULL, 10);

	return json_pack("{ss ss si sI si}", "path", path, "type", "c", "major", NVIDIA_MAJOR,
	                 "minor", (json_int_t)(strcmp(path, CONTROL_NODE) ? minor : CONTROL_MINOR),
	                 "fileMode", 0666);
}

void nvproxy_configure(const struct nvproxy *nvproxy, json_t *config)
{
	json_t *devices;

	if (!nvproxy->nodes.count)
		return;
	devices = json_array();
	for (size_t i = 0; i < nvproxy->nodes.count; i++)
		json_array_append_new(devices, describe_node(nvproxy->nodes.items[i]));
	json_object_set_new(json_object_get(config, "linux"), "devices", devices);
	config_add_mount(config, "bind", STAGE_LIBRARIES, LIBRARIES, "rbind,ro,nosuid,nodev");
}

static int stage_library(const char *source)
{
	const char *name = basename(source);
	_cleanup_free_ char *target = xasprintf(STAGE_LIBRARIES "/%s", name);
	struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY };

	if (mknod(target, S_IFREG, 0) < 0 || mount(source, target, NULL, MS_BIND, NULL) < 0 ||
	    mount_setattr(AT_FDCWD, target, 0, &read_only, sizeof(read_only)) < 0)
		return -errno;
	for (size_t i = 0; i < ARRAY_SIZE(libraries); i++) {
		_cleanup_free_ char *link = NULL;

		if (!libraries[i].abi || !text_starts_with(name, libraries[i].name))
			continue;
		link = xasprintf(STAGE_LIBRARIES "/%s.%s", libraries[i].name, libraries[i].abi);
		if (symlink(name, link) < 0)
			return -errno;
	}
	return 0;
}

/* The gofer binds each node that the configuration names, and opens its place first. */
int nvproxy_prepare(const struct nvproxy *nvproxy, struct error *err)
{
	int r = 0;

	if (!nvproxy->nodes.count)
		return 0;
	if (mkdir(STAGE_LIBRARIES, 0755) < 0 || mkdir(STAGE_DEV "/driver", 0755) < 0)
		r = -errno;
	for (size_t i = 0; !r && i < nvproxy->nodes.count; i++) {
		_cleanup_free_ char *place =
			xasprintf(STAGE_DEV "/%s", basename(nvproxy->nodes.items[i]));

		r = mknod(place, S_IFREG | 0444, 0) < 0 ? -errno : 0;
	}
	for (size_t i = 0; !r && i < nvproxy->libraries.count; i++)
		r = stage_library(nvproxy->libraries.items[i]);
	return r < 0 ? error_errno(err, r, "cannot give gVisor the GPU's files") : 0;
}

void nvproxy_extend_environment(const char *const *environment, struct strings *out)
{
	const char *own = "";

	for (; environment && *environment; environment++)
		if (text_starts_with(*environment, LOADER_PATH))
			own = *environment + strlen(LOADER_PATH);
		else
			strings_add(out, xstrdup(*environment));
	strings_add(out, xasprintf(LOADER_PATH "%s%s" LIBRARIES, own, *own ? ":" : ""));
}
