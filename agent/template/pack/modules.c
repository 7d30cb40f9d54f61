/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/template/pack/modules.h"

#include "base/alloc.h"
#include "base/cleanup.h"

#define BLANKS " \t\r"

struct wish {
	const char *name;
	bool optional;
};

static const struct wish wanted[] = {
	{ "virtio_pci", false },
	{ "virtio_mmio", false },
	{ "virtio_blk", false },
	{ "virtio_net", false },
	{ "virtio_console", false },
	{ "vmw_vsock_virtio_transport", false },
	{ "fuse", false },
	{ "overlay", false },
	{ "crc32c_generic", true }, /* ext4 asks for it by name when it mounts, before 6.14 */
	{ "ext4", false },
	{ "unix", true }, /* no module from 6.5 on, and so in neither list */
	{ "ipv6", false },
	{ "af_packet", false },
	{ "tcp_diag", true }, /* these two end a warm-up's connections */
	{ "udp_diag", true },
	{},
};

/* Each driver is code that a hostile host can talk to. There is no modprobe to fetch a cipher. */
static const struct wish wanted_sealed[] = {
	{ "virtio_pci", false },   { "virtio_blk", false },
	{ "virtio_net", false },   { "virtio_console", false },
	{ "overlay", false },      { "crc32c_generic", true },
	{ "ext4", false },         { "unix", true },
	{ "ipv6", false },         { "sha256_ssse3", true },
	{ "aesni_intel", true },   { "ecb", true },
	{ "xts", false },          { "ctr", true },
	{ "ghash_generic", true }, { "gcm", true },
	{ "dm_verity", false },    { "dm_crypt", false },
	{ "configfs", false },     { "sev_guest", true },
	{ "tdx_guest", true },     {},
};

char *module_name(const char *path)
{
	const char *slash = strrchr(path, '/'), *base = slash ? slash + 1 : path;
	char *name = xstrndup(base, strcspn(base, "."));

	for (char *dash = name; (dash = strchr(dash, '-'));)
		*dash = '_';
	return name;
}

/* The line that starts with the module's path, for the caller to free. */
static char *find_line(const char *text, const char *name)
{
	while (*(text += strspn(text, BLANKS "\n"))) {
		_cleanup_free_ char *path = xstrndup(text, strcspn(text, ":\n"));
		_cleanup_free_ char *found = module_name(path);
		size_t length = strcspn(text, "\n");

		if (!strcmp(found, name))
			return xstrndup(text, length);
		text += length;
	}
	return NULL;
}

static int add_path(struct strings *order, const char *path, struct error *err)
{
	if (*path == '/' || strstr(path, ".."))
		return error_set(err, EINVAL, "modules.dep names %s, outside its folder", path);
	if (strings_have(order, path))
		return 0;
	if (order->count == MODULES_MAX)
		return error_set(err, E2BIG, "a guest loads at most %d modules", MODULES_MAX);
	strings_add(order, xstrdup(path));
	return 0;
}

int modules_add(const struct module_index *index, const char *name, struct strings *order,
                struct error *err)
{
	_cleanup_free_ char *built_in = find_line(index->built_in, name);
	_cleanup_free_ char *line = built_in ? NULL : find_line(index->dependencies, name);
	_cleanup_(strings_free) struct strings paths = {};
	char *rest = line, *word;
	int r = 0;

	if (built_in)
		return 0;
	if (!line)
		return error_set(err, ENOENT,
		                 "a guest needs %s, which is neither built in nor a module", name);
	while ((word = strsep(&rest, BLANKS ":")))
		if (*word)
			strings_add(&paths, xstrdup(word));
	/* depmod lists all that a module needs, directly or not, and the first to load last. */
	for (size_t i = paths.count; !r && i--;)
		r = add_path(order, paths.items[i], err);
	return r;
}

static int choose(const struct module_index *index, const struct wish *wish, struct strings *order,
                  struct error *err)
{
	for (; wish->name; wish++) {
		int r = modules_add(index, wish->name, order, err);

		if (r < 0 && !(r == -ENOENT && wish->optional))
			return r;
	}
	return 0;
}

int modules_choose(const struct module_index *index, struct strings *order, struct error *err)
{
	return choose(index, wanted, order, err);
}

int modules_choose_sealed(const struct module_index *index, struct strings *order,
                          struct error *err)
{
	return choose(index, wanted_sealed, order, err);
}
