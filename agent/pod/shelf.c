/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/pod/shelf.h"

#include <sys/stat.h>

#include "agent/sandbox/record.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/message.h"

#define ITEM_MAX (64u << 10)

static bool is_sandbox_id(const char *name)
{
	return strspn(name, "0123456789abcdef") == SANDBOX_ID_LENGTH && !name[SANDBOX_ID_LENGTH];
}

int shelf_put(const char *state_dir, const char *folder, const char *sandbox,
              const ProtobufCMessage *message)
{
	_cleanup_free_ char *path = xasprintf("%s/%s", state_dir, folder);
	_cleanup_buffer_ struct buffer packed = {};
	_cleanup_close_ int dir = -1;

	message_pack(message, &packed);
	if (!is_sandbox_id(sandbox) || packed.size > ITEM_MAX)
		return -EINVAL;
	mkdir(path, 0700);
	dir = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return dir < 0 ? -errno : file_replace(dir, sandbox, packed.data, packed.size, 0600, true);
}

int shelf_read(const char *state_dir, const char *folder, const ProtobufCMessageDescriptor *type,
               struct shelf *out)
{
	_cleanup_free_ char *path = xasprintf("%s/%s", state_dir, folder);
	_cleanup_closedir_ DIR *listing = opendir(path);
	const struct dirent *entry;

	if (!listing)
		return errno == ENOENT ? 0 : -errno;
	while ((entry = readdir(listing))) {
		_cleanup_buffer_ struct buffer packed = {};
		void *message = NULL;

		if (is_sandbox_id(entry->d_name) &&
		    file_read(dirfd(listing), entry->d_name, ITEM_MAX, &packed) == 0)
			message = message_unpack(type, packed.data, packed.size);
		if (message)
			*ARRAY_PUSH(out->items, out->count) = message;
	}
	return 0;
}

int shelf_remove(const char *state_dir, const char *folder, const char *sandbox)
{
	_cleanup_free_ char *path = xasprintf("%s/%s/%s", state_dir, folder, sandbox);

	if (!is_sandbox_id(sandbox))
		return -EINVAL;
	return unlink(path) < 0 && errno != ENOENT ? -errno : 0;
}

void shelf_free(struct shelf *shelf)
{
	for (size_t i = 0; i < shelf->count; i++)
		message_free(shelf->items[i]);
	free((void *)shelf->items);
	*shelf = (struct shelf){};
}
