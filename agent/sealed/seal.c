/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/sealed/seal.h"

#include <sys/stat.h>

#include "agent/image/image.h"
#include "agent/paths/paths.h"
#include "agent/sealed/disk.h"
#include "agent/template/kit.h"
#include "agent/template/layout.h"
#include "agent/template/secrets.h"
#include "agent/workspace/tree.h"
#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/search_path.h"
#include "wire/order.h"

#define STAGE "public"
#define KEY_CLIENT "corpoclaw-key-client"

struct sealing {
	const struct seal_plan *plan;
	char *folder; /* holds plaintext at times, so it has another name until the end */
	int dir;
	int key_file;
	struct image image;
	uint8_t keys[SEALED_DISKS - 1][SEALED_KEY_SIZE];
	char *names[SEALED_DISKS];
};

static void sealing_free(struct sealing *sealing)
{
	explicit_bzero(sealing->keys, sizeof(sealing->keys));
	for (size_t i = 0; i < SEALED_DISKS; i++)
		free(sealing->names[i]);
	image_free(&sealing->image);
	closep(&sealing->key_file);
	closep(&sealing->dir);
	free(sealing->folder);
}

/* Each build has new keys: under one key, XTS shows which blocks two disks have in common. */
static int make_keys(struct sealing *sealing, struct error *err)
{
	const char *path = sealing->plan->key_file;
	int r;

	if (!path)
		return 0;
	arc4random_buf(sealing->keys, SEALED_KEYS_SIZE);
	sealing->key_file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	r = sealing->key_file < 0
	            ? -errno
	            : fd_write_all(sealing->key_file, sealing->keys, SEALED_KEYS_SIZE);
	if (!r && fsync(sealing->key_file) < 0)
		r = -errno;
	return r < 0 ? error_errno(err, r, "cannot make %s", path) : 0;
}

static int add_kernel(struct sealing *sealing, struct error *err)
{
	const struct seal_plan *plan = sealing->plan;
	_cleanup_free_ char *found = NULL;
	int r = plan->kernel ? 0 : kit_find_kernel(paths_lib_dir(), &found, err);

	r = r ?: kit_make_sealed(found ?: plan->kernel, paths_lib_dir(), sealing->dir, err);
	if (r < 0 || !plan->firmware)
		return r;
	return sealed_copy_file(AT_FDCWD, plan->firmware, sealing->dir, FILE_FIRMWARE, 0644, err);
}

static int add_encrypted(struct sealing *sealing, enum sealed_disk which, const char *source,
                         struct error *err)
{
	if (!source)
		return 0;
	return sealed_disk_fill(sealing->folder, source, err)
	               ?: sealed_disk_close(sealing->dir, which, sealing->keys[which - 1],
	                                    &sealing->names[which], err);
}

static int add_payload(struct sealing *sealing, struct error *err)
{
	const struct seal_plan *plan = sealing->plan;
	_cleanup_free_ char *directory = getcwd(NULL, 0);
	const struct image_request request = { .reference = plan->image,
		                               .directory = directory ?: "/",
		                               .user = &(struct identity){},
		                               .state_dir = plan->state_dir,
		                               .lib_dir = paths_lib_dir() };
	int r = plan->image ? image_open(&request, &sealing->image, err) : 0;

	r = r ?: add_encrypted(sealing, SEALED_IMAGE, plan->folder ?: sealing->image.root, err);
	return r ?: add_encrypted(sealing, SEALED_WEIGHTS, plan->weights, err);
}

static void put_texts(struct buffer *out, enum sealed_field field, const char *const *texts)
{
	for (; texts && *texts; texts++)
		order_put_text(out, (enum order_field)field, *texts);
}

static void encode_plan(const struct sealing *sealing, struct buffer *out)
{
	const struct seal_plan *plan = sealing->plan;
	const char *const texts[] = {
		[PLAN_PLATFORM] = plan->platform,
		[PLAN_BROKER] = plan->broker,
		[PLAN_KEY] = plan->key,
		[PLAN_IMAGE] = sealing->names[SEALED_IMAGE],
		[PLAN_WEIGHTS] = sealing->names[SEALED_WEIGHTS],
		[PLAN_PREPARE] = plan->prepare,
		[PLAN_ATTESTER] = plan->attester,
		[PLAN_GPU_ATTESTER] = plan->gpu_attester,
	};

	order_put_number(out, (enum order_field)PLAN_VERSION, SEALED_PLAN_VERSION);
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		put_texts(out, i, (const char *const[]){ texts[i], NULL });
	put_texts(out, PLAN_SECRET, strings_list(&plan->secrets));
	put_texts(out, PLAN_ARGUMENT, plan->argv);
	/* The last of one name wins. */
	put_texts(out, PLAN_VARIABLE,
	          (const char *const[]){ "PATH=" SYSTEM_PATH, "HOME=/tmp", NULL });
	put_texts(out, PLAN_VARIABLE, (const char *const *)sealing->image.environment);
	put_texts(out, PLAN_VARIABLE, strings_list(&plan->variables));
}

static int stage_public_files(const struct sealing *sealing, struct error *err)
{
	const struct seal_plan *plan = sealing->plan;
	_cleanup_free_ char *client = path_join(paths_lib_dir(), KEY_CLIENT);
	_cleanup_free_ char *files = path_join(plan->public_folder ?: "", ".");
	const char *const copy[] = { "cp", "--archive", "--one-file-system", files, STAGE, NULL };
	_cleanup_buffer_ struct buffer encoded = {}, output = {};
	int dir = sealing->dir;
	int r = plan->public_folder ? sealed_run_tool(dir, "coreutils", copy, &output, err) : 0;

	if (r < 0)
		return r;
	mkdirat(dir, STAGE, 0755);
	if (mkdirat(dir, STAGE SEALED_FOLDER, 0700) < 0)
		return error_errno(err, errno, "cannot add " SEALED_FOLDER " to the public disk");
	encode_plan(sealing, &encoded);
	r = encoded.size > SEALED_PLAN_MAX
	            ? -E2BIG
	            : file_replace(dir, STAGE SEALED_PLAN, encoded.data, encoded.size, 0600, false);
	if (r < 0)
		return error_errno(err, r, "cannot write the guest's plan");
	return sealed_copy_file(AT_FDCWD, plan->authority, dir, STAGE SEALED_AUTHORITY, 0600, err)
	               ?: sealed_copy_file(AT_FDCWD, client, dir, STAGE SEALED_KEY_CLIENT, 0700,
	                                   err);
}

static int scan_public_disk(const struct sealing *sealing, struct error *err)
{
	_cleanup_close_ int fd = openat(sealing->dir, FILE_ROOT_DISK, O_RDONLY | O_CLOEXEC);
	_cleanup_(scanner_free) struct scanner scanner = {};
	int r;

	strings_extend(&scanner.allowed, strings_list(&sealing->plan->allowed_secrets));
	for (char **entry = environ; *entry; entry++)
		scanner_learn(&scanner, *entry);
	r = fd < 0 ? -errno : scanner_read_file(&scanner, fd, NULL);
	if (r < 0)
		return error_errno(err, r, "cannot read the public disk");
	if (!scanner.count)
		return 0;
	return error_set(
		err, ECANCELED,
		"the host can read --public, --broker-ca, the command and its variables, "
		"and there is %s among them; have the key broker give it with --secret, or "
		"if it is none, add --allow-secret %s",
		scanner.findings[0].kind, scanner.findings[0].id);
}

static int add_public_disk(struct sealing *sealing, struct error *err)
{
	_cleanup_free_ char *stage = path_join(sealing->folder, STAGE);
	int r = stage_public_files(sealing, err) ?: sealed_disk_fill(sealing->folder, stage, err);

	if (file_remove_tree(sealing->dir, STAGE) < 0 && !r)
		return error_set(err, EIO, "cannot remove %s", stage);
	r = r ?: scan_public_disk(sealing, err);
	return r ?: sealed_disk_close(sealing->dir, SEALED_PUBLIC, NULL, sealing->names, err);
}

static int finish(const struct sealing *sealing, char **command_line, struct error *err)
{
	const struct seal_plan *plan = sealing->plan;
	_cleanup_free_ char *line = sealed_command_line(sealing->names[SEALED_PUBLIC]);
	const struct sealed_guest guest = { plan->platform, plan->cpus, plan->memory_bytes, line };
	int r = sealed_guest_write(sealing->dir, &guest, err);

	if (r < 0)
		return r;
	if (fchmod(sealing->dir, 0755) < 0 ||
	    renameat2(AT_FDCWD, sealing->folder, AT_FDCWD, plan->out, RENAME_NOREPLACE) < 0)
		return error_errno(err, errno, "cannot make %s", plan->out);
	*command_line = TAKE_PTR(line);
	return 0;
}

int seal_guest(const struct seal_plan *plan, char **command_line, struct error *err)
{
	_cleanup_(sealing_free) struct sealing sealing = { .plan = plan,
		                                           .folder = xasprintf("%s.partial",
		                                                               plan->out),
		                                           .dir = -1,
		                                           .key_file = -1 };
	int r;

	if (access(plan->out, F_OK) == 0)
		return error_errno(err, EEXIST, "cannot make %s", plan->out);
	if (mkdir(sealing.folder, 0700) < 0)
		return error_errno(err, errno, "cannot make %s", sealing.folder);
	sealing.dir = open(sealing.folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	r = make_keys(&sealing, err) ?: add_kernel(&sealing, err);
	r = r ?: add_payload(&sealing, err);
	r = r ?: add_public_disk(&sealing, err);
	r = r ?: finish(&sealing, command_line, err);
	if (r < 0)
		file_remove_tree(AT_FDCWD, sealing.folder);
	if (r < 0 && sealing.key_file >= 0)
		unlink(plan->key_file);
	return r;
}
