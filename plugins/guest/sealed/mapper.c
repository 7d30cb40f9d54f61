/* SPDX-License-Identifier: Apache-2.0 */
/* dm-verity and dm-crypt, by the device mapper's ioctls. No parameter comes from a disk. */
#include <inttypes.h>
#include <linux/dm-ioctl.h>
#include <linux/fs.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"
#include "plugins/guest/sealed/guest.h"

#define SECTOR 512
#define READ_SIZE (1u << 20)
#define HASH_DIGITS 64

struct request {
	struct dm_ioctl header;
	struct dm_target_spec target;
	char parameters[512];
};

/* Returns the device's minor number. */
static int call(unsigned long command, const char *name, struct request *request)
{
	_cleanup_close_ int control = open("/dev/mapper/control", O_RDWR | O_CLOEXEC);
	int r;

	request->header.version[0] = DM_VERSION_MAJOR;
	request->header.data_size = sizeof(*request);
	request->header.data_start = offsetof(struct request, target);
	request->header.flags = DM_READONLY_FLAG | DM_SECURE_DATA_FLAG;
	snprintf(request->header.name, sizeof(request->header.name), "%s", name);
	r = control < 0 || ioctl(control, command, request) < 0 ? -errno
	                                                        : (int)minor(request->header.dev);
	explicit_bzero(request, sizeof(*request));
	return r;
}

static int create(const char *name, struct device_path *out)
{
	int r = call(DM_DEV_CREATE, name, &(struct request){});

	snprintf(out->text, sizeof(out->text), "/dev/dm-%d", r);
	return MIN(r, 0);
}

/* Puts the table in force, in place of an earlier one. */
_printf_(4, 5) static int load(const char *name, const char *type, uint64_t bytes,
                               const char *format, ...)
{
	struct request request = { .header.target_count = 1, .target.length = bytes / SECTOR };
	va_list arguments;
	int r;

	snprintf(request.target.target_type, sizeof(request.target.target_type), "%s", type);
	va_start(arguments, format);
	vsnprintf(request.parameters, sizeof(request.parameters), format, arguments);
	va_end(arguments);
	r = call(DM_TABLE_LOAD, name, &request);
	if (r >= 0)
		r = call(DM_DEV_SUSPEND, name,
		         &(struct request){}); /* without that flag, resumes */
	return MIN(r, 0);
}

static int find_disk(unsigned int place, struct device_path *out)
{
	_cleanup_(strings_free) struct strings serials = {};
	_cleanup_free_ char *wanted = xasprintf("disk%u", place);
	int r = boot_await_path("/sys/block/vd?/serial", place + 1, &serials);

	for (size_t i = 0; !r && i < serials.count; i++) {
		_cleanup_buffer_ struct buffer serial = {};

		if (file_read(AT_FDCWD, serials.items[i], 64, &serial) < 0 || !serial.size ||
		    strcmp(serial.data, wanted) != 0)
			continue;
		snprintf(out->text, sizeof(out->text), "/dev/%.3s",
		         serials.items[i] + strlen("/sys/block/"));
		return 0;
	}
	return -ENODEV;
}

static int read_through(const struct device_path *device, uint64_t bytes)
{
	static _Alignas(SEALED_BLOCK) char chunk[READ_SIZE];
	_cleanup_close_ int fd = open(device->text, O_RDONLY | O_DIRECT | O_CLOEXEC);

	while (bytes) {
		ssize_t got = fd < 0 ? -1 : read(fd, chunk, MIN(bytes, sizeof(chunk)));

		if (got <= 0)
			return -EIO;
		bytes -= got;
	}
	return 0;
}

static int load_verity(const char *name, const struct device_path *disk, uint64_t blocks,
                       const char *hash, const char *options)
{
	return load(name, "verity", blocks * SEALED_BLOCK,
	            "1 %s %s %d %d %" PRIu64 " %" PRIu64 " sha256 %s -%s", disk->text, disk->text,
	            SEALED_BLOCK, SEALED_BLOCK, blocks, blocks, hash, options);
}

/*
 * After the first pass a bad block stops the machine. As a mere error it would let the host choose
 * which of the command's files seem to be missing. Before Linux 6.12 a read that the host fails is
 * still such an error.
 */
int mapper_verify(unsigned int place, const char *name, struct device_path *out)
{
	_cleanup_free_ char *device = xasprintf("verity%u", place);
	char *hash;
	uint64_t blocks = strtoull(name, &hash, 10);
	struct device_path disk;
	int r;

	if (*hash != ':' || strlen(hash + 1) != HASH_DIGITS)
		return -EINVAL;
	hash++;
	r = find_disk(place, &disk) ?: create(device, out);
	r = r ?: load_verity(device, &disk, blocks, hash, "");
	r = r ?: read_through(out, blocks * SEALED_BLOCK);
	if (r < 0 ||
	    !load_verity(device, &disk, blocks, hash, " 2 panic_on_corruption panic_on_error"))
		return r;
	return load_verity(device, &disk, blocks, hash, " 1 panic_on_corruption");
}

int mapper_decrypt(const struct device_path *disk, const uint8_t key[static SEALED_KEY_SIZE],
                   struct device_path *out)
{
	_cleanup_free_ char *device = xasprintf("plain-%s", strrchr(disk->text, '/') + 1);
	_cleanup_close_ int fd = open(disk->text, O_RDONLY | O_CLOEXEC);
	char hex[2 * SEALED_KEY_SIZE + 1];
	uint64_t bytes;
	int r;

	if (fd < 0 || ioctl(fd, BLKGETSIZE64, &bytes) < 0)
		return -errno;
	text_hex(hex, key, SEALED_KEY_SIZE);
	r = create(device, out)
	            ?: load(device, "crypt", bytes,
	                    "aes-xts-plain64 %s 0 %s 0 2 sector_size:%d iv_large_sectors", hex,
	                    disk->text, SEALED_BLOCK);
	explicit_bzero(hex, sizeof(hex));
	return r;
}
