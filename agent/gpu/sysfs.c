/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/gpu/sysfs.h"

#include <glob.h>
#include <limits.h>
#include <stdarg.h>

#include "base/alloc.h"
#include "base/file.h"

#define ATTRIBUTE_MAX 4096

#define FORMAT_PATH(path, format)                                 \
	do {                                                      \
		va_list arguments;                                \
                                                                  \
		va_start(arguments, format);                      \
		vsnprintf(path, sizeof(path), format, arguments); \
		va_end(arguments);                                \
	} while (0)

struct sysfs_text sysfs_read(const char *format, ...)
{
	_cleanup_buffer_ struct buffer text = {};
	char path[PATH_MAX];

	FORMAT_PATH(path, format);
	file_read(AT_FDCWD, path, ATTRIBUTE_MAX, &text);
	return sysfs_first_line(text.data ?: "");
}

struct sysfs_text sysfs_link(const char *format, ...)
{
	char path[PATH_MAX], target[PATH_MAX];
	ssize_t length;

	FORMAT_PATH(path, format);
	length = readlink(path, target, sizeof(target) - 1);
	target[MAX(length, 0)] = '\0';
	return sysfs_first_line(basename(target));
}

bool sysfs_has(const char *format, ...)
{
	char path[PATH_MAX];

	FORMAT_PATH(path, format);
	return access(path, F_OK) == 0;
}

void sysfs_match(struct strings *out, const char *format, ...)
{
	char pattern[PATH_MAX];
	glob_t found;

	FORMAT_PATH(pattern, format);
	if (glob(pattern, 0, NULL, &found) != 0)
		return;
	for (size_t i = 0; i < found.gl_pathc; i++)
		strings_add(out, xstrdup(found.gl_pathv[i]));
	globfree(&found);
}

int sysfs_write(const char *text, struct error *err, const char *format, ...)
{
	char path[PATH_MAX];
	int r;

	FORMAT_PATH(path, format);
	r = file_printf(AT_FDCWD, path, "%s\n", text);
	return r < 0 ? error_errno(err, r, "cannot write '%s' to %s", text, path) : 0;
}

static unsigned int read_number(const char *address, const char *name)
{
	return (unsigned int)strtoul(sysfs_read(PCI_DEVICES "/%s/%s", address, name).text, NULL,
	                             16);
}

bool pci_read_function(const char *address, struct pci_function *out)
{
	*out = (struct pci_function){};
	snprintf(out->address.text, sizeof(out->address.text), "%s", address);
	out->vendor = read_number(address, "vendor");
	out->device = read_number(address, "device");
	out->kind = read_number(address, "class") >> 8;
	out->driver = sysfs_link(PCI_DEVICES "/%s/driver", address);
	out->group = sysfs_link(PCI_DEVICES "/%s/iommu_group", address);
	return out->vendor;
}
