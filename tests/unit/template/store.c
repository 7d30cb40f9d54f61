/* SPDX-License-Identifier: Apache-2.0 */
#include <criterion/criterion.h>
#include <sys/mman.h>

#include "agent/template/host.h"
#include "agent/template/layout.h"
#include "agent/template/saved.h"
#include "agent/template/stored.h"
#include "agent/template/template.h"
#include "agent/workspace/tree.h"
#include "base/file.h"
#include "tests/fuzz/template_invariants.h"
#include "tests/unit/scratch.h"

#define MEMORY FOLDER_SNAPSHOT "/memory"

static struct error err;

static void make_state(void)
{
	if (geteuid())
		cr_skip_test("needs root");
	scratch_enter();
}

TestSuite(template_store, .init = make_state, .fini = scratch_remove);

static void put(int dir, const char *path, const char *text)
{
	cr_assert_eq(file_replace(dir, path, text, strlen(text), 0600, false), 0);
	cr_assert_eq(file_seal(dir, path, NULL), 0);
}

/* The sample manifest with `changes`, which this releases. Returns the template's folder. */
static int publish(json_t *changes)
{
	_cleanup_(folder_release) struct held_folder draft = HELD_FOLDER_INIT;
	json_auto_t *manifest = json_loads(SAMPLE_MANIFEST, 0, NULL);
	_cleanup_free_ char *text = NULL;
	struct hash hash;
	json_t *files;

	cr_assert_eq(store_begin_draft(scratch, "t", &draft, NULL), 0);
	mkdirat(draft.fd, FOLDER_SNAPSHOT, 0700);
	put(draft.fd, MEMORY, "memory");
	put(draft.fd, FILE_OWN_DISK, "warm");
	put(draft.fd, FILE_EMPTY_DISK, "cold");
	cr_assert_eq(contents_hash(draft.fd, &files, NULL, NULL), 0);
	json_object_set_new(manifest, "files", files);
	json_object_set_new(manifest, "created", json_string(draft.path));
	json_object_update_new(manifest, changes);
	text = json_dumps(manifest, 0);
	put(draft.fd, FILE_MANIFEST, text);
	hash = hash_of_bytes(text, strlen(text));
	cr_assert_eq(store_publish(scratch, "t", &draft, hash_hex(&hash).text, NULL), 0);
	return tree_open_folder(draft.fd, "");
}

/* NULL if it is to be accepted. */
static void expect_refusal(const char *tenant, const char *vmm, const char *reason)
{
	_cleanup_(template_close) struct template template = {};
	int r = template_open(scratch, "t", tenant, &template, &err)
	                ?: template_check_host(&template, vmm, &err);

	if (reason)
		cr_expect(r < 0 && strstr(err.message, reason) &&
		                  strstr(err.message, "build it again"),
		          "%s: %s", reason, r < 0 ? err.message : "accepted");
	else
		cr_expect_eq(r, 0, "%s", err.message);
}

static int publish_and_use(void)
{
	int dir = publish(NULL);

	expect_refusal("a", "QEMU 7", NULL);
	return dir;
}

static void expect_damage(int dir, int done, const char *reason)
{
	cr_assert_geq(done, 0);
	expect_refusal("a", "QEMU 7", reason);
	close(dir);
}

/* In place and keeping its mtime, as `cp --preserve` would. */
static int overwrite(int dir, const char *path, const char *text, int flags)
{
	_cleanup_close_ int fd = openat(dir, path, O_WRONLY | flags);
	struct stat before, after;

	fstat(fd, &before);
	cr_assert_eq(write(fd, text, strlen(text)), (ssize_t)strlen(text));
	do /* until the clock that stamps files has moved on */
		futimens(fd, (struct timespec[]){ before.st_atim, before.st_mtim });
	while (fstat(fd, &after) == 0 && after.st_ctim.tv_nsec == before.st_ctim.tv_nsec);
	return 0;
}

Test(template_store, each_damage_is_named)
{
	int dir = publish_and_use();

	expect_damage(dir, overwrite(dir, MEMORY, "M", 0), MEMORY " has changed");
	dir = publish_and_use();
	expect_damage(dir, overwrite(dir, MEMORY, "mem", O_TRUNC),
	              "has 3 bytes, and should have 6");
	dir = publish_and_use();
	expect_damage(dir, unlinkat(dir, FILE_OWN_DISK, 0), FILE_OWN_DISK " is missing");
	dir = publish_and_use();
	expect_damage(dir, symlinkat("x", dir, FOLDER_SNAPSHOT "/more"), "more is no part of it");
	dir = publish_and_use();
	expect_damage(dir, fchmodat(dir, MEMORY, 0444, 0), "mode 0440");
	dir = publish_and_use();
	expect_damage(dir, overwrite(dir, FILE_MANIFEST, " ", O_APPEND), "json has changed");
	dir = publish_and_use();
	expect_damage(dir, overwrite(dir, FILE_MANIFEST, "{", O_TRUNC), "json:1:1");
	dir = publish_and_use();
	expect_damage(dir, unlinkat(dir, FILE_MANIFEST, 0), "json is missing");
}

Test(template_store, damage_that_stat_misses_is_found_by_a_full_check_and_then_by_all)
{
	_cleanup_close_ int dir = publish_and_use();
	_cleanup_(stored_close) struct stored stored;

	cr_assert_eq(stored_open(scratch, "t", false, &stored, NULL), 0);
	overwrite(dir, MEMORY, "M", 0);
	cr_assert_eq(stored_check(&stored, CHECK_JUST_HASHED, NULL), 0);
	expect_refusal("a", "QEMU 7", NULL);
	cr_expect_eq(stored_check(&stored, CHECK_ALL, NULL), -EBADMSG);
	expect_refusal("a", "QEMU 7", "has changed");
}

static void publish_for_cpu(const char *model, const char *features)
{
	close(publish(json_pack("{ss s{ss ss ss ss}}", "accel", "kvm", "snapshot", "runtime",
	                        "qemu", "vmm", "QEMU 7", "cpu_model", model, "cpu_features",
	                        features)));
}

Test(template_store, another_release_tenant_vmm_or_processor_is_refused)
{
	struct cpu_identity cpu = cpu_identify();

	close(publish(json_pack("{si}", "version", 2)));
	expect_refusal("a", "QEMU 7", "version 2, and this release reads 1; upgrade");
	close(publish(json_pack("{si}", "guest_protocol", 99)));
	expect_refusal("a", "QEMU 7", "protocol 99");
	close(publish(json_pack("{s[ss]}", "tenants", "a", "b")));
	expect_refusal("b", "QEMU 7", NULL);
	expect_refusal("c", "QEMU 7", "not for the tenant 'c'");
	expect_refusal("b", "QEMU 8", "from 'QEMU 7', and this host has 'QEMU 8'");
	publish_for_cpu(cpu.model, cpu.features);
	expect_refusal("a", "QEMU 7", NULL);
	publish_for_cpu("Other", cpu.features);
	expect_refusal("a", "QEMU 7", "the processor 'Other'");
	publish_for_cpu(cpu.model, "0");
	expect_refusal("a", "QEMU 7", "the features '0'");
}

Test(template_store, files_stay_until_their_last_user_has_gone)
{
	_cleanup_free_ char *folder = NULL, *digest = NULL;
	struct template template;

	close(publish(NULL));
	cr_assert_eq(template_open(scratch, "t", "a", &template, NULL), 0);
	folder = xstrdup(template.snapshot);
	close(publish(NULL));
	digest = template_peek_digest(scratch, "t");
	cr_expect_str_neq(digest, template.digest);
	cr_assert_eq(store_remove(scratch, "t", NULL), 0);
	cr_expect_null(template_peek_digest(scratch, "t"));
	cr_expect_eq(access(folder, F_OK), 0);
	template_close(&template);
	cr_expect_eq(access(folder, F_OK), -1);
}

Test(template_store, a_name_has_one_build_at_a_time)
{
	struct held_folder first, second;

	cr_assert_eq(store_begin_draft(scratch, "t", &first, NULL), 0);
	cr_expect_eq(store_begin_draft(scratch, "t", &second, NULL), -EBUSY);
	cr_expect_eq(store_begin_draft(scratch, "../t", &second, NULL), -EINVAL);
	folder_release(&first); /* as by a build's death */
	cr_assert_eq(store_begin_draft(scratch, "t", &second, NULL), 0);
	folder_release(&second);
}

Test(template_store, a_machine_gets_a_disk_of_its_own)
{
	_cleanup_(template_close) struct template template = {};

	close(publish(NULL));
	cr_assert_eq(template_open(scratch, "t", "a", &template, NULL), 0);
	for (int restored = 0; restored < 2; restored++) {
		_cleanup_buffer_ struct buffer text = {};
		_cleanup_free_ char *path = NULL;
		struct stat status;

		cr_assert_eq(template_make_disk(&template, restored, scratch, 1234, &path, NULL),
		             0);
		file_read(AT_FDCWD, path, 99, &text);
		cr_expect_str_eq(text.data, restored ? "warm" : "cold");
		cr_expect(stat(path, &status) == 0 && status.st_uid == 1234 &&
		          status.st_nlink == 1 && (status.st_mode & ALLPERMS) == 0600);
		unlink(path);
	}
}

Test(template_store, only_plain_files_are_taken_from_a_vmm)
{
	enum {
		PLAIN,
		SYMLINK,
		HARD_LINK,
		FIFO,
		FOLDER,
		HUGE,
		NOTHING
	};
	const struct manifest manifest = { .memory_bytes = TEMPLATE_MEMORY_MIN };

	for (int left = PLAIN; left <= NOTHING; left++) {
		_cleanup_(folder_release) struct held_folder draft = HELD_FOLDER_INIT;
		_cleanup_close_ int theirs = -1;
		struct stat status;

		cr_assert_eq(store_begin_draft(scratch, "t", &draft, NULL), 0);
		mkdirat(draft.fd, FOLDER_SNAPSHOT, 0700);
		put(draft.fd, "other", "root's");
		if (left == PLAIN || left == HUGE) {
			theirs = openat(draft.fd, MEMORY, O_RDWR | O_CREAT, 0666);
			cr_assert_eq(posix_fallocate(theirs, 0, 1 << 20), 0);
			cr_assert_eq(pwrite(theirs, "x", 1, left == HUGE ? 1L << 40 : 5000), 1);
		}
		cr_assert(left != SYMLINK || !symlinkat("../other", draft.fd, MEMORY));
		cr_assert(left != HARD_LINK || !linkat(draft.fd, "other", draft.fd, MEMORY, 0));
		cr_assert(left != FIFO || !mkfifoat(draft.fd, MEMORY, 0600));
		cr_assert(left != FOLDER || !mkdirat(draft.fd, MEMORY, 0700));
		cr_expect_eq(saved_take_back(draft.fd, &manifest, NULL, &err), left ? -EBADMSG : 0);
		if (left != PLAIN)
			continue;
		cr_assert_eq(ftruncate(theirs, 0), 0);
		cr_assert_eq(tree_stat(draft.fd, MEMORY, &status), 0);
		cr_expect(status.st_size == 1 << 20 && status.st_blocks * S_BLKSIZE < 1 << 17);
	}
}

static struct hash hash_file(off_t size, off_t at, bool dense)
{
	_cleanup_close_ int fd = memfd_create("file", 0);
	struct hash hash;

	cr_assert_eq(ftruncate(fd, size), 0);
	for (off_t page = 0; dense && page < size; page += SPARSE_PAGE)
		cr_assert_eq(pwrite(fd, "", 1, page), 1);
	cr_assert_eq(pwrite(fd, "data", 4, at), 4);
	cr_assert_eq(sparse_hash(fd, &hash, NULL), 0);
	return hash;
}

Test(template_sparse, a_hash_is_of_the_bytes_and_not_of_the_holes)
{
	const struct hash hashes[] = { hash_file(600001, 8190, false),
		                       hash_file(600001, 8190, true),
		                       hash_file(600001, 8190 + SPARSE_PAGE, false),
		                       hash_file(600002, 8190, false),
		                       hash_file(1L << 50, 8190, false) };

	for (size_t i = 1; i < ARRAY_SIZE(hashes); i++)
		cr_expect_eq(hash_equal(hashes, &hashes[i]), i == 1);
}
