/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/pod/places.h"

#include <fcntl.h>

#include "agent/rootfs/builder.h"
#include "base/alloc.h"
#include "base/file.h"
#include "base/json.h"
#include "base/listing.h"
#include "base/text.h"
#include "policy-compiler/policy.h"

#define HOMES_MAX 32
#define VOLUME_LINKS_MAX 8 /* so that a path in it has the rest of the kernel's 40 */

static void add_home(struct strings *homes, const char *name)
{
	_cleanup_free_ char *home = xasprintf("/home/%.*s", (int)strcspn(name, "/"), name);

	if (*name && *name != '.' && homes->count < HOMES_MAX)
		strings_add_once(homes, home);
}

/* Which is the user's is in the image's /etc/passwd, which root had better not parse. */
static void list_homes(const struct container_spec *spec, const char *root, struct strings *out)
{
	_cleanup_close_ int top = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
	_cleanup_place_ struct view_place place = VIEW_PLACE_NONE;
	_cleanup_closedir_ DIR *listing = NULL;
	const struct dirent *entry;
	const json_t *mount;
	size_t i;

	if (*spec->home && strcmp(spec->home, "/root") != 0)
		strings_add(out, xstrdup(spec->home));
	strings_add(out, xstrdup("/root"));
	/* Those with a volume come first, or an image could crowd them out. */
	json_array_foreach(json_object_get(spec->json, "mounts"), i, mount) {
		add_home(out,
		         text_path_below(json_member_text(mount, "destination"), "/home") ?: "");
	}
	if (view_resolve(top, "/home", NULL, &place) == 0)
		listing = listing_of(place.fd);
	while (listing && out->count < HOMES_MAX && (entry = readdir(listing)))
		add_home(out, entry->d_name);
}

void places_start(struct places *places, const struct container_spec *spec, const char *root)
{
	places->directory = spec->directory;
	list_homes(spec, root, &places->homes);
}

const char *const *places_expand(struct places *places, enum rootfs_list list,
                                 const struct strings *rules)
{
	struct expansion *out = &places->lists[list];

	for (size_t rule = 0; rule < rules->count; rule++) {
		const char *path = rules->items[rule];
		size_t homes = *path == '~' && list != ROOTFS_PROGRAMS ? places->homes.count : 1;

		for (size_t home = 0; home < homes; home++) {
			size_t index = out->paths.count;

			*ARRAY_PUSH(out->rules, index) = rule;
			strings_add(&out->paths, policy_expand_path(path, places->homes.items[home],
			                                            places->directory));
		}
	}
	return strings_list(&out->paths);
}

static int count_link(void *context, const struct view_place *place)
{
	int *links = context;

	return S_ISLNK(place->status.st_mode) && ++*links > VOLUME_LINKS_MAX ? -ELOOP : 0;
}

/* A runtime follows links that we do not: longer chains, and `..` after a missing folder. */
static bool rule_reaches(int top, const char *path, const char *destination, const char *origin)
{
	_cleanup_place_ struct view_place volume = VIEW_PLACE_NONE, ruled = VIEW_PLACE_NONE;
	int links = 0;
	const struct view_walk walk = { .pass = count_link, .context = &links };
	struct stat source;

	if (view_resolve(top, destination, &walk, &volume) < 0 ||
	    builder_is_runtime_path(view_place_path(&volume)))
		return false;
	if (*origin == '/' && stat(origin, &source) == 0 &&
	    !stat_is_same_file(&source, &volume.status))
		return false;
	return text_path_below(path, destination) ||
	       (view_resolve(top, path, NULL, &ruled) == 0 &&
	        text_path_below(view_place_path(&volume), view_place_path(&ruled)));
}

static int check_volume(int top, const struct strings *paths, const json_t *mount,
                        struct error *err)
{
	_cleanup_free_ char *destination =
		policy_expand_path(json_member_text(mount, "destination"), "/", "/");

	if (builder_is_runtime_path(destination) || !container_mount_is_bind(mount))
		return 0;
	for (size_t i = 0; i < paths->count; i++) {
		const char *path = paths->items[i];

		if ((text_path_below(path, destination) || text_path_below(destination, path)) &&
		    !rule_reaches(top, path, destination, json_member_text(mount, "source")))
			return error_set(
				err, EPERM,
				"a symlink leads the volume at %.200s out from under the rule "
				"for %.200s; mount it elsewhere, or mend the image",
				destination, path);
	}
	return 0;
}

int places_check_volumes(const struct places *places, const struct container_spec *spec,
                         const char *root, struct error *err)
{
	_cleanup_close_ int top = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
	const json_t *mount;
	size_t i;

	json_array_foreach(json_object_get(spec->json, "mounts"), i, mount) {
		if (check_volume(top, &places->lists[ROOTFS_DENIED].paths, mount, err) < 0 ||
		    check_volume(top, &places->lists[ROOTFS_READ_ONLY].paths, mount, err) < 0)
			return -EPERM;
	}
	return 0;
}

int places_find_targets(const struct places *places, const char *root, struct rootfs *out,
                        struct error *err)
{
	const struct rootfs_options paths = {
		.workspace = "/",
		.denied = strings_list(&places->lists[ROOTFS_DENIED].paths),
		.read_only = strings_list(&places->lists[ROOTFS_READ_ONLY].paths),
		.programs = strings_list(&places->lists[ROOTFS_PROGRAMS].paths),
		.wants_targets = true,
	};
	int r;

	out->root = (char *)root;
	r = rootfs_find_targets(&paths, out, err);
	out->root = NULL;
	for (size_t i = 0; i < out->target_count; i++) {
		struct rootfs_target *target = &out->targets[i];

		if (target->list != ROOTFS_LIBRARIES)
			target->index = places->lists[target->list].rules[target->index];
	}
	return r;
}

void places_free(struct places *places)
{
	strings_free(&places->homes);
	for (size_t i = 0; i < ARRAY_SIZE(places->lists); i++) {
		strings_free(&places->lists[i].paths);
		free(places->lists[i].rules);
	}
}
