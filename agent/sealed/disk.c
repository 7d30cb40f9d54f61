/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/sealed/disk.h"

#include <endian.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <sys/stat.h>

#include "agent/image/child.h"
#include "agent/template/disk.h"
#include "agent/template/layout.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/openssl.h"

#define CHUNK_BLOCKS 256
#define ROOT_HASH_FILE "root-hash"

int sealed_run_tool(int dir, const char *package, const char *const *argv, struct buffer *output,
                    struct error *err)
{
	struct image_child child;
	int r = image_child_fork(&child, dir, (int[]){ -1, -1 }, err);

	if (r == 0) {
		clearenv();
		setenv("PATH", "/usr/sbin:/sbin:/usr/bin:/bin", true);
		execvp(*argv, (char *const *)argv);
		image_child_fail(xasprintf("start %s, from the package %s", *argv, package));
	}
	return r < 0 ? r : image_child_finish(&child, *argv, output, err);
}

int sealed_disk_fill(const char *folder, const char *source, struct error *err)
{
	struct disk_source files;
	int r = disk_open_source(source, &files, err);

	files.tight = true;
	r = r ?: disk_make_root(folder, &files, NULL, err);
	closep(&files.tree);
	return r;
}

/* dm-crypt's aes-xts-plain64, with a sector for each block. */
static bool encrypt_block(EVP_CIPHER_CTX *cipher, uint64_t number, uint8_t *block)
{
	const uint64_t tweak[2] = { htole64(number) };
	int size;

	return EVP_EncryptInit_ex(cipher, NULL, NULL, NULL, (const uint8_t *)tweak) &&
	       EVP_EncryptUpdate(cipher, block, &size, block, SEALED_BLOCK);
}

static int encrypt_in_place(int fd, uint64_t blocks, const uint8_t *key)
{
	_cleanup_(EVP_CIPHER_CTX_freep) EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
	_cleanup_free_ uint8_t *chunk = xcalloc(CHUNK_BLOCKS, SEALED_BLOCK);

	if (!cipher || !EVP_EncryptInit_ex(cipher, EVP_aes_256_xts(), NULL, key, NULL))
		return -EIO;
	for (uint64_t first = 0; first < blocks; first += CHUNK_BLOCKS) {
		size_t count = MIN(blocks - first, (uint64_t)CHUNK_BLOCKS);
		ssize_t size = (ssize_t)count * SEALED_BLOCK;
		off_t offset = (off_t)first * SEALED_BLOCK;

		errno = ENOSPC; /* what a short write means */
		if (pread(fd, chunk, size, offset) != size)
			return -EIO;
		for (size_t i = 0; i < count; i++)
			if (!encrypt_block(cipher, first + i, chunk + i * SEALED_BLOCK))
				return -EIO;
		if (pwrite(fd, chunk, size, offset) != size)
			return -errno;
	}
	return 0;
}

static int append_tree(int dir, uint64_t blocks, char **name, struct error *err)
{
	_cleanup_free_ char *count = xasprintf("--data-blocks=%" PRIu64, blocks);
	_cleanup_free_ char *offset = xasprintf("--hash-offset=%" PRIu64, blocks * SEALED_BLOCK);
	const char *const argv[] = { "veritysetup",
		                     "format",
		                     "--no-superblock",
		                     "--format=1",
		                     "--hash=sha256",
		                     "--salt=-",
		                     "--data-block-size=4096",
		                     "--hash-block-size=4096",
		                     "--root-hash-file",
		                     ROOT_HASH_FILE,
		                     count,
		                     offset,
		                     FILE_ROOT_DISK,
		                     FILE_ROOT_DISK,
		                     NULL };
	_cleanup_buffer_ struct buffer output = {}, hash = {};
	int r = sealed_run_tool(dir, "cryptsetup-bin", argv, &output, err);

	if (r < 0)
		return r;
	r = file_read(dir, ROOT_HASH_FILE, 2 * HASH_SIZE + 1, &hash);
	unlinkat(dir, ROOT_HASH_FILE, 0);
	if (r < 0 || hash.size < 2 * (size_t)HASH_SIZE)
		return error_set(err, EIO, "veritysetup gave no root hash");
	*name = xasprintf("%" PRIu64 ":%.*s", blocks, 2 * HASH_SIZE, hash.data);
	return 0;
}

int sealed_disk_close(int dir, enum sealed_disk which, const uint8_t *key, char **name,
                      struct error *err)
{
	_cleanup_close_ int fd = openat(dir, FILE_ROOT_DISK, O_RDWR | O_CLOEXEC);
	const char *file = sealed_disk_files[which];
	struct stat status;
	int r;

	if (fd < 0 || fstat(fd, &status) < 0)
		return error_errno(err, errno, "cannot make %s", file);
	r = key ? encrypt_in_place(fd, status.st_size / SEALED_BLOCK, key) : 0;
	if (r < 0)
		return error_errno(err, r, "cannot encrypt %s", file);
	r = append_tree(dir, status.st_size / SEALED_BLOCK, name, err);
	if (!r &&
	    (fchmod(fd, 0644) < 0 || fsync(fd) < 0 || renameat(dir, FILE_ROOT_DISK, dir, file) < 0))
		return error_errno(err, errno, "cannot store %s", file);
	return r;
}
