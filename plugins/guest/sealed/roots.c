/* SPDX-License-Identifier: Apache-2.0 */
/* The two roots. What is written to either stays in the guest's memory. */
#include <glob.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "plugins/guest/sealed/guest.h"

#define PUBLIC_FILES "/disks/public"
#define IMAGE_FILES "/disks/image"
#define TAME (MS_NOSUID | MS_NODEV)

static int put(const char *source, const char *target, const char *type, unsigned long flags,
               const char *options)
{
	int r = file_make_dirs(AT_FDCWD, target, 0755);

	return !r && mount(source, target, type, flags, options) < 0 ? -errno : r;
}

static int put_disk(const struct device_path *disk, const char *target)
{
	return put(disk->text, target, "ext4", MS_RDONLY | TAME, NULL);
}

static int make_folders(const char *root, const char *const *names)
{
	int r = 0;

	for (; !r && *names; names++) {
		_cleanup_free_ char *path = xasprintf("%s/%s", root, *names);

		r = file_make_dirs(AT_FDCWD, path, 0755);
	}
	return r;
}

/* The host answers for names, and can lie. Only TLS says who is at the other end. */
static int write_resolver(const struct sealed *sealed, const char *root)
{
	const uint8_t *a = sealed->nameserver;
	_cleanup_free_ char *text = xasprintf("nameserver %u.%u.%u.%u\n", a[0], a[1], a[2], a[3]);
	_cleanup_free_ char *path = xasprintf("%s/etc/resolv.conf", root);

	return file_replace(AT_FDCWD, path, text, strlen(text), 0644, false);
}

static int put_root(const struct sealed *sealed, const char *files, const char *root)
{
	_cleanup_free_ char *layer = xasprintf("/layers%s", root), *tmp = xasprintf("%s/tmp", root);
	_cleanup_free_ char *options =
		xasprintf("lowerdir=%s,upperdir=%s/upper,workdir=%s/work", files, layer, layer);
	int r = put("layer", layer, "tmpfs", TAME, NULL);

	r = r ?: make_folders(layer, (const char *const[]){ "upper", "work", NULL });
	r = r ?: put("root", root, "overlay", TAME, options);
	r = r ?: make_folders(root, (const char *const[]){ "proc", "sys", "dev", "etc", NULL });
	return r ?: put("tmp", tmp, "tmpfs", TAME, "mode=1777") ?: write_resolver(sealed, root);
}

int roots_mount_system(const struct sealed *sealed)
{
	int r = put_disk(&sealed->disks[SEALED_PUBLIC], PUBLIC_FILES);

	r = r ?: put_root(sealed, PUBLIC_FILES, SYSTEM_ROOT);
	r = r ?: put("proc", SYSTEM_ROOT "/proc", "proc", TAME, NULL);
	r = r ?: put("sysfs", SYSTEM_ROOT "/sys", "sysfs", TAME, NULL);
	r = r ?: put("configfs", SYSTEM_ROOT "/sys/kernel/config", "configfs", TAME, NULL);
	r = r ?: put("/dev", SYSTEM_ROOT "/dev", NULL, MS_BIND | MS_REC, NULL);
	r = r ?: put("keys", SYSTEM_ROOT KEYS_FOLDER, "tmpfs", TAME, "mode=700");
	return r ?: file_make_dirs(AT_FDCWD, SYSTEM_ROOT KEYS_SECRETS, 0755);
}

static int put_encrypted(const struct sealed *sealed, enum sealed_disk which, const char *target)
{
	_cleanup_close_ int fd = open(SYSTEM_ROOT KEYS_OF_DISKS, O_RDONLY | O_CLOEXEC);
	uint8_t keys[SEALED_DISKS - 1][SEALED_KEY_SIZE];
	struct device_path plain;
	int r = fd_read_exact(fd, keys, sizeof(keys));

	r = r ?: mapper_decrypt(&sealed->disks[which], keys[which - 1], &plain);
	explicit_bzero(keys, sizeof(keys));
	return r ?: put_disk(&plain, target);
}

static int give_secrets_to_command(void)
{
	glob_t paths = {};
	int r = 0;

	glob(SYSTEM_ROOT KEYS_SECRETS "/*", 0, NULL, &paths);
	for (size_t i = 0; !r && i < paths.gl_pathc; i++)
		r = lchown(paths.gl_pathv[i], SEALED_USER, SEALED_USER) < 0 ? -errno : 0;
	globfree(&paths);
	return r;
}

int roots_mount_workload(const struct sealed *sealed)
{
	bool has_image = *sealed->disks[SEALED_IMAGE].text;
	int r = has_image ? put_encrypted(sealed, SEALED_IMAGE, IMAGE_FILES) : 0;

	r = r ?: put_root(sealed, has_image ? IMAGE_FILES : PUBLIC_FILES, GUEST_ROOT);
	if (!r && *sealed->disks[SEALED_WEIGHTS].text)
		r = put_encrypted(sealed, SEALED_WEIGHTS, GUEST_ROOT SEALED_WEIGHTS_FOLDER);
	unlink(SYSTEM_ROOT KEYS_OF_DISKS);
	r = r ?: give_secrets_to_command();
	r = r
	            ?: put(SYSTEM_ROOT KEYS_SECRETS, GUEST_ROOT SEALED_SECRETS_FOLDER, NULL,
	                   MS_BIND, NULL);
	/* A GPU that nobody attests stays out of the command's reach. */
	if (!r && plan_text(sealed, PLAN_GPU_ATTESTER))
		r = devices_show();
	return r ?: furnish_root(false);
}
