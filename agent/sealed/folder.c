/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/sealed/folder.h"

#include <sys/stat.h>

#include "agent/template/layout.h"
#include "agent/template/manifest.h"
#include "agent/template/sparse.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

#define GUEST_FILE_MAX 65536
#define COMMAND_LINE_MAX 2000
#define LINE_START VM_PROTECTED_KERNEL_ARGUMENTS " "

const char *const sealed_disk_files[SEALED_DISKS] = {
	[SEALED_PUBLIC] = "public.disk",
	[SEALED_IMAGE] = "image.disk",
	[SEALED_WEIGHTS] = "weights.disk",
};

char *sealed_command_line(const char *root)
{
	return xasprintf(LINE_START SEALED_KERNEL_ARGUMENTS " " SEALED_ROOT_VARIABLE "=%s", root);
}

const char *sealed_own_arguments(const char *command_line)
{
	return text_starts_with(command_line, LINE_START) ? command_line + strlen(LINE_START)
	                                                  : NULL;
}

int sealed_guest_write(int dir, const struct sealed_guest *guest, struct error *err)
{
	json_auto_t *json =
		json_pack("{si ss si sI ss}", "version", SEALED_FOLDER_VERSION, "platform",
	                  guest->platform, "cpus", (int)guest->cpus, "memory_bytes",
	                  (json_int_t)guest->memory_bytes, "command_line", guest->command_line);
	_cleanup_free_ char *dump = json_dumps(json, JSON_INDENT(2));
	_cleanup_free_ char *text = xasprintf("%s\n", dump);
	int r = file_replace(dir, FILE_GUEST, text, strlen(text), 0644, true);

	return r < 0 ? error_errno(err, r, "cannot write " FILE_GUEST) : 0;
}

static bool is_plain_line(const char *text)
{
	for (const char *at = text; *at; at++)
		if (*at < ' ' || *at > '~')
			return false;
	return strlen(text) <= COMMAND_LINE_MAX;
}

static int read_fields(json_t *json, struct sealed_guest *out, struct error *err)
{
	json_int_t version = json_integer_value(json_object_get(json, "version")), cpus, memory;
	json_error_t error;

	if (version != SEALED_FOLDER_VERSION)
		return error_set(err, EPROTONOSUPPORT,
		                 FILE_GUEST " is of version %lld, and this release reads %d",
		                 version, SEALED_FOLDER_VERSION);
	if (json_unpack_ex(json, &error, 0, "{ss sI sI ss}", "platform", &out->platform, "cpus",
	                   &cpus, "memory_bytes", &memory, "command_line", &out->command_line) < 0)
		return error_set(err, EBADMSG, FILE_GUEST ": %s", error.text);
	out->cpus = (uint32_t)cpus;
	out->memory_bytes = memory;
	if ((strcmp(out->platform, "snp") != 0 && strcmp(out->platform, "tdx") != 0) || cpus < 1 ||
	    cpus > TEMPLATE_CPUS_MAX || out->memory_bytes < TEMPLATE_MEMORY_MIN ||
	    out->memory_bytes > TEMPLATE_BYTES_MAX || memory % (1 << 20) ||
	    !is_plain_line(out->command_line))
		return error_set(err, EBADMSG, FILE_GUEST " holds a value that no build writes");
	if (!sealed_own_arguments(out->command_line))
		return error_set(err, EPROTONOSUPPORT,
		                 "this release would give the guest another command line than its "
		                 "owner has measured; use one release on both machines");
	return 0;
}

int sealed_guest_parse(const char *text, size_t size, json_t **json, struct sealed_guest *out,
                       struct error *err)
{
	size_t mark = text_mark_size(text, size);
	json_error_t error;

	*json = json_loadb(size ? text + mark : "", size - mark, JSON_REJECT_DUPLICATES, &error);
	if (!*json)
		return error_set(err, EBADMSG, FILE_GUEST ":%d:%d: %s", error.line, error.column,
		                 error.text);
	return read_fields(*json, out, err);
}

int sealed_guest_read(int dir, json_t **json, struct sealed_guest *out, struct error *err)
{
	_cleanup_buffer_ struct buffer text = {};
	struct stat status;
	int r;

	if (!fstatat(dir, FILE_GUEST, &status, AT_SYMLINK_NOFOLLOW) && !S_ISREG(status.st_mode))
		return error_set(err, EINVAL, FILE_GUEST " is not a plain file");
	r = file_read(dir, FILE_GUEST, GUEST_FILE_MAX, &text);
	if (r < 0)
		return error_errno(err, r, "cannot read " FILE_GUEST);
	return sealed_guest_parse(text.data, text.size, json, out, err);
}

static int copy(int from, int to_dir, const char *name, mode_t mode)
{
	_cleanup_close_ int to = -1;
	struct stat status;

	if (from < 0 || fstat(from, &status) < 0)
		return -errno;
	if (!S_ISREG(status.st_mode))
		return -EINVAL;
	to = openat(to_dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
	return to < 0 || fchmod(to, mode) < 0 ? -errno : sparse_copy(from, to, NULL);
}

int sealed_copy_file(int from_dir, const char *from, int to_dir, const char *to, mode_t mode,
                     struct error *err)
{
	_cleanup_close_ int fd = openat(from_dir, from, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	int r = copy(fd, to_dir, to, mode);

	return r < 0 ? error_errno(err, r, "cannot copy %s", from) : 0;
}

/* A symlink in a stranger's folder could give their guest any of this host's files as a disk. */
static int copy_part(int from, int to, const char *name, bool needed, struct error *err)
{
	_cleanup_close_ int fd = openat(from, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	int r = copy(fd, to, name, 0400);

	if (r == -ELOOP || r == -EINVAL)
		return error_set(err, EINVAL, "%s is not a plain file", name);
	return r < 0 && (needed || r != -ENOENT) ? error_errno(err, r, "cannot copy %s", name) : 0;
}

int sealed_copy_files(int from, int to, struct error *err)
{
	int r = copy_part(from, to, FILE_KERNEL, true, err);

	r = r ?: copy_part(from, to, FILE_INITRAMFS, true, err);
	r = r ?: copy_part(from, to, FILE_FIRMWARE, false, err);
	for (size_t i = 0; !r && i < SEALED_DISKS; i++)
		r = copy_part(from, to, sealed_disk_files[i], i == SEALED_PUBLIC, err);
	return r;
}
