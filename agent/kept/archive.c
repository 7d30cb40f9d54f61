/* SPDX-License-Identifier: Apache-2.0 */
/* The EVP interface would load OpenSSL's configuration and providers on a sandbox's start. */
#define OPENSSL_API_COMPAT 10101

#include "agent/kept/archive.h"

#include <endian.h>
#include <limits.h>
#include <openssl/sha.h>
#include <sys/sendfile.h>

#include "agent/workspace/tree.h"
#include "base/alloc.h"
#include "base/fd.h"

#define LABEL_SIZE_MAX 65536
#define COPY_STEP (UINT64_C(1) << 30)

/* Big-endian. The path follows, and then a file's contents. */
struct entry {
	uint16_t mode;
	uint16_t path_size;
	uint32_t modified_ns;
	uint64_t modified_seconds;
	uint64_t size;
};

struct packing {
	const struct archive_scope *scope;
	int fd; /* negative for a survey */
	struct archive_survey sum;
	SHA256_CTX hash;
};

static int count(const struct archive_scope *scope, struct archive_survey *sum, size_t path_size,
                 uint64_t size)
{
	uint64_t left = scope->bytes_max - sum->bytes;

	if (++sum->entries > ARCHIVE_ENTRIES_MAX || path_size > left || size > left - path_size)
		return -EFBIG;
	sum->bytes += path_size + size;
	return 0;
}

static int copy(int from, int to, uint64_t size)
{
	while (size) {
		ssize_t done = sendfile(to, from, NULL, MIN(size, COPY_STEP));

		if (done <= 0)
			return done < 0 ? -errno : -ENODATA;
		size -= done;
	}
	return 0;
}

static int write_entry(int fd, const struct tree_entry *found, const struct entry *entry)
{
	_cleanup_close_ int file = -1;
	struct stat status;
	int r = fd_write_all(fd, entry, sizeof(*entry));

	r = r ?: fd_write_all(fd, found->path, strlen(found->path));
	if (r < 0 || !entry->size)
		return r;
	file = tree_open_file(found->dir, found->name, &status);
	return file < 0 ? file : copy(file, fd, be64toh(entry->size));
}

static int pack(void *context, const struct tree_entry *found)
{
	struct packing *packing = context;
	const struct archive_scope *scope = packing->scope;
	const struct stat *status = &found->status;
	bool is_folder = S_ISDIR(status->st_mode);
	size_t path_size = strlen(found->path);
	struct entry entry = { .mode = htobe16(status->st_mode & (S_IFMT | ACCESSPERMS)),
		               .path_size = htobe16(path_size) };
	int r;

	if (found->error)
		return found->error;
	if ((!is_folder && !S_ISREG(status->st_mode)) ||
	    !scope->wants(scope->context, found->path, is_folder))
		return TREE_SKIP;
	if (path_size >= PATH_MAX)
		return -ENAMETOOLONG;
	if (!is_folder) {
		entry.modified_ns = htobe32(status->st_mtim.tv_nsec);
		entry.modified_seconds = htobe64(status->st_mtim.tv_sec);
		entry.size = htobe64(status->st_size);
		SHA256_Update(&packing->hash, &status->st_ctim, sizeof(status->st_ctim));
	}
	SHA256_Update(&packing->hash, &entry, sizeof(entry));
	SHA256_Update(&packing->hash, found->path, path_size);
	r = count(scope, &packing->sum, path_size, be64toh(entry.size));
	return r < 0 || packing->fd < 0 ? r : write_entry(packing->fd, found, &entry);
}

static int walk(const struct archive_scope *scope, int fd, struct archive_survey *out)
{
	struct packing packing = { .scope = scope, .fd = fd };
	int r;

	SHA256_Init(&packing.hash);
	r = tree_walk(scope->root, pack, &packing);
	SHA256_Final(packing.sum.fingerprint, &packing.hash);
	*out = packing.sum;
	return r;
}

int archive_survey(const struct archive_scope *scope, struct archive_survey *out)
{
	return walk(scope, -1, out);
}

int archive_write(const struct archive_scope *scope, json_t *label, int fd)
{
	_cleanup_free_ char *text = NULL;
	struct archive_survey sum;
	int r;

	json_object_set_new(label, "version", json_integer(ARCHIVE_VERSION));
	text = json_dumps(label, JSON_COMPACT);
	if (!text || strlen(text) >= LABEL_SIZE_MAX)
		return -EINVAL;
	r = fd_write_all(fd, text, strlen(text)) ?: fd_write_all(fd, "\n", 1);
	r = r ?: walk(scope, fd, &sum);
	return r ?: fd_write_all(fd, &(struct entry){}, sizeof(struct entry));
}

int archive_read_label(int fd, json_t **out)
{
	_cleanup_free_ char *text = xcalloc(1, LABEL_SIZE_MAX);
	ssize_t size = pread(fd, text, LABEL_SIZE_MAX, 0);
	const char *end = size > 0 ? memchr(text, '\n', size) : NULL;
	json_auto_t *label = end ? json_loadb(text, end - text, 0, NULL) : NULL;

	if (size < 0)
		return -errno;
	if (!end || !json_is_integer(json_object_get(label, "version")))
		return -EBADMSG;
	if (json_integer_value(json_object_get(label, "version")) != ARCHIVE_VERSION)
		return -EPROTONOSUPPORT;
	if (lseek(fd, end + 1 - text, SEEK_SET) < 0)
		return -errno;
	*out = json_incref(label);
	return 0;
}

/* Several states may lie in one folder, so that may be there already. */
static int make_folder(int dir, const char *name, mode_t mode, uid_t owner)
{
	_cleanup_close_ int fd = -1;

	if (mkdirat(dir, name, 0700) < 0 && errno != EEXIST)
		return -errno;
	fd = tree_open_folder(dir, name);
	if (fd < 0)
		return fd;
	return fchown(fd, owner, owner) < 0 || fchmod(fd, mode | S_IRWXU) < 0 ? -errno : 0;
}

static int make(int root, const char *path, const struct entry *entry, int from, uid_t owner)
{
	const struct timespec modified = { (time_t)be64toh(entry->modified_seconds),
		                           be32toh(entry->modified_ns) };
	_cleanup_free_ char *above = path_parent(path);
	_cleanup_close_ int dir = tree_open_folder(root, above), file = -1;
	mode_t mode = be16toh(entry->mode) & ACCESSPERMS;
	int r;

	if (dir < 0)
		return dir;
	if (S_ISDIR(be16toh(entry->mode)))
		return make_folder(dir, path_name(path), mode, owner);
	file = openat(dir, path_name(path), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	r = file < 0 ? -errno : copy(from, file, be64toh(entry->size));
	if (!r && (fchown(file, owner, owner) < 0 || fchmod(file, mode) < 0 ||
	           futimens(file, (struct timespec[]){ modified, modified }) < 0))
		return -errno;
	return r;
}

static int unpack(const struct archive_scope *scope, int fd, uid_t owner)
{
	struct archive_survey sum = {};
	struct entry entry;
	char path[PATH_MAX];
	int r;

	while (!(r = fd_read_exact(fd, &entry, sizeof(entry))) && entry.mode) {
		size_t path_size = be16toh(entry.path_size);
		uint64_t size = be64toh(entry.size);
		bool is_folder = S_ISDIR(be16toh(entry.mode));

		if (path_size >= sizeof(path) || fd_read_exact(fd, path, path_size) < 0)
			return -EBADMSG;
		path[path_size] = '\0';
		if (strlen(path) != path_size || !path_is_plain(path) || size > INT64_MAX ||
		    (is_folder ? size != 0 : !S_ISREG(be16toh(entry.mode))))
			return -EBADMSG;
		if (scope->wants(scope->context, path, is_folder))
			r = count(scope, &sum, path_size, size)
			            ?: make(scope->root, path, &entry, fd, owner);
		else if (++sum.entries > ARCHIVE_ENTRIES_MAX)
			r = -EFBIG;
		else if (lseek(fd, (off_t)size, SEEK_CUR) < 0)
			r = -EBADMSG;
		if (r < 0)
			break;
	}
	return r;
}

int archive_unpack(const struct archive_scope *scope, int fd, uid_t owner)
{
	int r = unpack(scope, fd, owner);

	return r == -ENODATA ? -EBADMSG : r;
}
