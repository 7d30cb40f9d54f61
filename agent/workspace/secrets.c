/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/workspace/secrets.h"

#include "base/alloc.h"
#include "base/text.h"

size_t inode_key(char key[INODE_KEY_SIZE], const struct stat *status)
{
	return snprintf(key, INODE_KEY_SIZE, "%jx:%jx", (uintmax_t)status->st_dev,
	                (uintmax_t)status->st_ino);
}

static void add_inode(struct secrets *secrets, const struct stat *status)
{
	char key[INODE_KEY_SIZE];

	inode_key(key, status);
	string_map_set(&secrets->inodes, key, true);
}

/* By name as well as by inode: an editor that saves the file gives it a new one. */
static void add_name(struct secrets *secrets, const char *workspace, const char *absolute)
{
	const char *inside = text_path_below(absolute, workspace);

	if (inside)
		string_map_set(&secrets->paths, inside, true);
}

void secrets_add(struct secrets *secrets, const char *workspace, const char *path)
{
	_cleanup_free_ char *absolute = path_join(*path == '/' ? "" : workspace, path);
	_cleanup_free_ char *real = realpath(absolute, NULL);
	struct stat status;

	add_name(secrets, workspace, absolute);
	if (!real || stat(real, &status) < 0 || text_path_below(workspace, real))
		return;
	add_name(secrets, workspace, real);
	add_inode(secrets, &status);
	if (S_ISDIR(status.st_mode))
		*ARRAY_PUSH(secrets->folders, secrets->folder_count) =
			(struct secret_folder){ .path = TAKE_PTR(real), .device = status.st_dev };
}

static int note_linked_file(void *context, const struct tree_entry *entry)
{
	if (!entry->error && S_ISREG(entry->status.st_mode) && entry->status.st_nlink > 1)
		add_inode(context, &entry->status);
	return 0;
}

/* Put off until a file with a second name turns up, which in most folders none does. */
static void search_folders(struct secrets *secrets, dev_t device)
{
	for (size_t i = 0; i < secrets->folder_count; i++) {
		struct secret_folder *folder = &secrets->folders[i];
		_cleanup_close_ int fd = -1;

		if (folder->searched || folder->device != device)
			continue;
		folder->searched = true;
		fd = open(folder->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
		if (fd >= 0)
			tree_walk(fd, note_linked_file, secrets);
	}
}

bool secrets_match(struct secrets *secrets, const char *path, const struct stat *status)
{
	char key[INODE_KEY_SIZE];

	if (S_ISLNK(status->st_mode))
		return false;
	if (S_ISREG(status->st_mode) && status->st_nlink > 1)
		search_folders(secrets, status->st_dev);
	return string_map_get(&secrets->paths, path, strlen(path)) ||
	       string_map_get(&secrets->inodes, key, inode_key(key, status));
}

void secrets_free(struct secrets *secrets)
{
	string_map_free(&secrets->paths);
	string_map_free(&secrets->inodes);
	for (size_t i = 0; i < secrets->folder_count; i++)
		free(secrets->folders[i].path);
	free(secrets->folders);
}
