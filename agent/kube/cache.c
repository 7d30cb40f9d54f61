/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/kube/cache.h"

#include <sys/stat.h>
#include <time.h>

#include "agent/kube/call.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/message.h"
#include "evidence/hash.h"

#define CACHE_FOLDER "namespaces"
#define CACHE_VERSION 1

static bool is_young(const struct kube_config *config, uint64_t seen_at)
{
	/* A time in the future wraps round, and so is old. */
	return (uint64_t)time(NULL) - seen_at < config->cache_ms / 1000;
}

static void drop_expired(const struct kube_config *config, const char *path)
{
	_cleanup_closedir_ DIR *folder = opendir(path);
	struct stat status;

	for (const struct dirent *entry; folder && (entry = readdir(folder));)
		if (!fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) &&
		    status.st_mtime + (time_t)(config->cache_ms / 1000) < time(NULL))
			unlinkat(dirfd(folder), entry->d_name, 0);
}

void kube_cache_put(const struct kube_config *config, const char *state_dir,
                    const Corpoclaw__PodFacts *pod)
{
	_cleanup_free_ char *folder = xasprintf("%s/" CACHE_FOLDER, state_dir),
			    *path = xasprintf("%s/%s", folder, pod->pod_namespace);
	Corpoclaw__KubeCachedNamespace entry = CORPOCLAW__KUBE_CACHED_NAMESPACE__INIT;
	_cleanup_buffer_ struct buffer bytes = {};
	struct hash hash;

	if (!kube_is_name(pod->pod_namespace))
		return;
	entry.version = CACHE_VERSION;
	entry.server = config->server;
	entry.seen_at = time(NULL);
	entry.labels = pod->namespace_labels;
	entry.n_labels = pod->n_namespace_labels;
	message_pack(&entry.base, &bytes);
	/* A message that is cut off between two labels would parse, and say "not governed". */
	hash = hash_of_bytes(bytes.data, bytes.size);
	buffer_append(&bytes, &hash, sizeof(hash));

	drop_expired(config, folder);
	file_make_dirs(AT_FDCWD, state_dir, 0711);
	mkdir(folder, 0700);
	if (file_replace(AT_FDCWD, path, bytes.data, bytes.size, 0600, false) < 0)
		unlink(path);
}

Corpoclaw__KubeCachedNamespace *kube_cache_get(const struct kube_config *config,
                                               const char *state_dir, const char *name)
{
	_cleanup_free_ char *path = xasprintf("%s/" CACHE_FOLDER "/%s", state_dir, name);
	_cleanup_message_ Corpoclaw__KubeCachedNamespace *entry = NULL;
	_cleanup_buffer_ struct buffer bytes = {};
	struct hash hash;
	size_t size;

	if (!kube_is_name(name) || file_read(AT_FDCWD, path, KUBE_MESSAGE_MAX, &bytes) < 0 ||
	    bytes.size < sizeof(hash))
		return NULL;
	size = bytes.size - sizeof(hash);
	hash = hash_of_bytes(bytes.data, size);
	if (memcmp(&hash, bytes.data + size, sizeof(hash)) != 0)
		return NULL;
	entry = message_unpack(&corpoclaw__kube_cached_namespace__descriptor, bytes.data, size);
	if (!entry || entry->version != CACHE_VERSION ||
	    strcmp(entry->server, config->server) != 0 || !is_young(config, entry->seen_at))
		return NULL;
	return TAKE_PTR(entry);
}
