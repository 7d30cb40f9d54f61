/* SPDX-License-Identifier: Apache-2.0 */
/*
 * From the host's rules to marks. A path among the host's files is marked by its names alone: the
 * host has followed its symlinks, and each lookup there would be a trip to the file server.
 */
#include <fcntl.h>
#include <sys/random.h>

#include "agent/sensor/guest/sensor.h"
#include "base/alloc.h"
#include "base/fd.h"
#include "base/message.h"

static void rules_free(Guest__Rules *rules)
{
	guest__rules__free_unpacked(rules, NULL);
}

DEFINE_CLEANUP(Guest__Rules *, rules_free)

/* A response of a later release refuses at least. */
static enum action action_of(Guest__Response response)
{
	if (response == GUEST__RESPONSE__RESPONSE_NONE)
		return ACTION_ALLOW;
	return response == GUEST__RESPONSE__RESPONSE_KILL ? ACTION_KILL : ACTION_DENY;
}

static struct file_mark mark_of(const Guest__Path *path)
{
	switch (path->kind) {
	case GUEST__KIND__KIND_PROGRAM:
		return (struct file_mark){ .flags = FILE_PROGRAM };
	case GUEST__KIND__KIND_LIBRARY:
		return (struct file_mark){ .flags = FILE_LIBRARY };
	case GUEST__KIND__KIND_READ_ONLY:
		return (struct file_mark){ .object = path->rule,
			                   .reason = REASON_READ_ONLY,
			                   .flags = FILE_READ_ONLY };
	default:
		return (struct file_mark){ .object = path->rule,
			                   .open_action = action_of(path->on_open),
			                   .exec_action = action_of(path->on_exec),
			                   .reason = REASON_DENIED_FILE };
	}
}

static int hold(struct guest_sensor *sensor, int dir, const char *path)
{
	int fd = openat(dir, path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		return -errno;
	*ARRAY_PUSH(sensor->held, sensor->held_count) = fd;
	return fd;
}

/* Where the last names of the path start: as many as a mark can have. */
static const char *last_names(const char *path)
{
	const char *start = path + strlen(path);

	for (int names = 0; start > path && names < FILE_NAMES_MAX; names += *start == '/')
		start--;
	return start + 1;
}

static int mark_in_view(struct guest_sensor *sensor, int view, const Guest__Path *entry)
{
	const char *path = entry->path, *names = last_names(path);
	_cleanup_free_ char *folder =
		names == path + 1 ? NULL : xstrndup(path + 1, names - path - 2);
	int anchor = folder ? hold(sensor, view, folder) : view;

	if (anchor < 0)
		return anchor;
	return *names ? enforcer_mark_names(&sensor->enforcer, anchor, names, mark_of(entry))
	              : enforcer_mark_file(&sensor->enforcer, anchor, 0, mark_of(entry));
}

static int mark_view(struct guest_sensor *sensor, const Guest__Rules *rules, struct error *err)
{
	int view = rules->n_in_view
	                   ? hold(sensor, AT_FDCWD, rules->has_disk ? GUEST_VIEW : GUEST_ROOT)
	                   : 0;

	for (size_t i = 0; i < rules->n_in_view; i++) {
		int r = view < 0 ? view : mark_in_view(sensor, view, rules->in_view[i]);

		if (r < 0)
			return error_errno(err, r, "cannot guard %s", rules->in_view[i]->path);
	}
	return 0;
}

void rule_lists_free(struct rule_lists *lists)
{
	for (size_t i = 0; i < ARRAY_SIZE(lists->paths); i++)
		strings_free(&lists->paths[i]);
	free(lists->marks);
}

void rule_lists_sort(Guest__Path *const *paths, size_t count, struct rule_lists *out)
{
	out->marks = xcalloc(count, sizeof(*out->marks));
	for (size_t i = 0; i < count; i++) {
		size_t list = ROOTFS_PROGRAMS;

		if (paths[i]->kind == GUEST__KIND__KIND_DENIED)
			list = ROOTFS_DENIED;
		if (paths[i]->kind == GUEST__KIND__KIND_READ_ONLY)
			list = ROOTFS_READ_ONLY;
		out->marks[out->paths[list].count][list] = mark_of(paths[i]);
		strings_add(&out->paths[list], xstrdup(paths[i]->path));
	}
}

int rule_lists_mark(const struct rule_lists *lists, const struct rootfs *found,
                    struct enforcer *enforcer, struct error *err)
{
	for (size_t i = 0; i < found->target_count; i++) {
		const struct rootfs_target *target = &found->targets[i];
		struct file_mark mark = target->list == ROOTFS_LIBRARIES
		                                ? (struct file_mark){ .flags = FILE_LIBRARY }
		                                : lists->marks[target->index][target->list];
		int r = enforcer_mark_target(enforcer, target, mark);

		if (r < 0)
			return error_errno(err, r, "cannot guard %s", target->path);
	}
	return 0;
}

static int mark_disk(struct guest_sensor *sensor, const Guest__Rules *rules, struct error *err)
{
	struct rootfs_options options = { .workspace = rules->workspace, .wants_targets = true };
	_cleanup_(rule_lists_free) struct rule_lists lists = {};

	rule_lists_sort(rules->on_disk, rules->n_on_disk, &lists);
	options.denied = strings_list(&lists.paths[ROOTFS_DENIED]);
	options.read_only = strings_list(&lists.paths[ROOTFS_READ_ONLY]);
	options.programs = strings_list(&lists.paths[ROOTFS_PROGRAMS]);
	sensor->disk.root = GUEST_ROOT;
	return rootfs_find_targets(&options, &sensor->disk, err)
	               ?: rule_lists_mark(&lists, &sensor->disk, &sensor->enforcer, err);
}

int rules_apply_settings(struct guest_sensor *sensor, const Guest__Rules *rules, struct error *err)
{
	struct sandbox *state = sensor->enforcer.state;

	sensor->heartbeat_ms = (int)rules->heartbeat_ms;
	state->settings.socket_families = rules->socket_families;
	state->module_action = rules->module_call_kills ? ACTION_KILL : ACTION_DENY;
	state->unlisted_action = action_of(rules->unlisted_program);
	state->privileged = rules->privileged;
	if (!rules->n_in_view && !rules->n_on_disk && !rules->n_in_containers)
		return 0;
	state->has_marked_files = true;
	if (getrandom(&state->names_seed, sizeof(state->names_seed), 0) < 0)
		return error_errno(err, errno, "cannot get random bytes");
	return 0;
}

static bool are_known(Guest__Path *const *paths, size_t count, bool absolute)
{
	for (size_t i = 0; i < count; i++)
		if (paths[i]->base.n_unknown_fields || (absolute && *paths[i]->path != '/') ||
		    (uint32_t)paths[i]->kind > GUEST__KIND__KIND_LIBRARY)
			return false;
	return true;
}

/* A rule that this sensor does not know of would not be held. */
static bool are_understood(const Guest__Rules *rules)
{
	return rules->version == GUEST__VERSION__VERSION_CURRENT && !rules->base.n_unknown_fields &&
	       are_known(rules->in_view, rules->n_in_view, true) &&
	       are_known(rules->on_disk, rules->n_on_disk, true) &&
	       are_known(rules->in_containers, rules->n_in_containers, false);
}

Guest__Rules *rules_unpack(const struct buffer *encoded)
{
	_cleanup_(rules_freep) Guest__Rules *rules =
		message_unpack(&guest__rules__descriptor, encoded->data, encoded->size);

	return rules && are_understood(rules) ? TAKE_PTR(rules) : NULL;
}

int rules_install(struct guest_sensor *sensor, int fd, struct error *err)
{
	_cleanup_(rules_freep) Guest__Rules *rules = NULL;
	_cleanup_buffer_ struct buffer encoded = {};
	int r = fd_read_all(fd, RULES_SIZE_MAX, &encoded);

	if (r < 0)
		return error_errno(err, r, "cannot read the rules");
	rules = rules_unpack(&encoded);
	if (!rules || rules->n_in_containers)
		return error_set(err, EPROTONOSUPPORT,
		                 "the rules are too new for it; build the template again");
	return rules_apply_settings(sensor, rules, err) ?: mark_view(sensor, rules, err) ?: (rules->n_on_disk ? mark_disk(sensor, rules, err) : 0);
}

void rules_release(struct guest_sensor *sensor)
{
	while (sensor->held_count)
		close(sensor->held[--sensor->held_count]);
	free(TAKE_PTR(sensor->held));
	rootfs_free_targets(&sensor->disk);
	sensor->disk = (struct rootfs){};
}
