/* SPDX-License-Identifier: Apache-2.0 */
/* A file is replaced whole, so only its writers take turns. */
#include <sys/file.h>
#include <sys/stat.h>

#include "agent/identity/authority.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/message.h"

#define STORE_FOLDER "identity"
#define STORE_VERSION 1
#define STORE_SIZE_MAX (1u << 20)

static char *path_of(const struct authority_place *place)
{
	return xasprintf("%s/" STORE_FOLDER "/%s.%s", place->state_dir,
	                 place->settings->trust_domain,
	                 *place->settings->spire_server ? "spire" : "embedded");
}

Corpoclaw__Authority *authority_new(void)
{
	Corpoclaw__Authority authority = CORPOCLAW__AUTHORITY__INIT;

	authority.version = STORE_VERSION;
	return message_copy(&authority.base);
}

static bool is_whole(const Corpoclaw__Authority *authority)
{
	_cleanup_certificates_ certificate_list *roots =
		certificates_from_der(authority->roots, authority->n_roots);

	return roots && authority->n_signers;
}

int authority_load(const struct authority_place *place, Corpoclaw__Authority **out,
                   struct error *err)
{
	_cleanup_authority_ Corpoclaw__Authority *authority = NULL;
	_cleanup_free_ char *path = path_of(place);
	_cleanup_(buffer_wipe) struct buffer bytes = {};
	int r = file_read(AT_FDCWD, path, STORE_SIZE_MAX, &bytes);

	if (r == -ENOENT) {
		*out = authority_new();
		return 0;
	}
	if (r < 0)
		return error_errno(err, r, "cannot read %s", path);
	authority = message_unpack(&corpoclaw__authority__descriptor, bytes.data, bytes.size);
	if (authority && authority->version > STORE_VERSION)
		return error_set(err, EPROTO, "%s is of version %u, from a newer CorpoClaw", path,
		                 authority->version);
	/* A new CA in its place would be a surprise to everyone who trusts the old. */
	if (!authority || authority->version != STORE_VERSION || !is_whole(authority))
		return error_set(err, EBADMSG,
		                 "%s is damaged; restore it, or remove it for a new CA", path);
	*out = strcmp(authority->server, place->settings->spire_server) ? authority_new()
	                                                                : TAKE_PTR(authority);
	return 0;
}

int authority_lock(const struct authority_place *place, struct error *err)
{
	_cleanup_free_ char *path = xasprintf("%s/" STORE_FOLDER, place->state_dir);
	_cleanup_close_ int folder = -1;

	if (mkdir(path, 0700) == 0 || errno == EEXIST)
		folder = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (folder < 0 || TEMP_FAILURE_RETRY(flock(folder, LOCK_EX)) < 0)
		return error_errno(err, errno, "cannot lock %s", path);
	return TAKE_FD(folder);
}

int authority_save(const struct authority_place *place, const Corpoclaw__Authority *authority,
                   struct error *err)
{
	size_t size = corpoclaw__authority__get_packed_size(authority);
	_cleanup_free_ uint8_t *bytes = xcalloc(1, size);
	_cleanup_free_ char *path = path_of(place);
	int r;

	corpoclaw__authority__pack(authority, bytes);
	r = file_replace(AT_FDCWD, path, bytes, size, 0600, true);
	OPENSSL_cleanse(bytes, size);
	return r < 0 ? error_errno(err, r, "cannot write %s", path) : 0;
}
