/* SPDX-License-Identifier: Apache-2.0 */
/* Keeping the node on the newest bundle that it may believe. */
#include <inttypes.h>

#include "agent/daemon/daemon.h"
#include "agent/fleet/labels.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#define STORED "bundle"
/* Polled: a kubelet swaps a symlink higher up, and the file may not be there yet. */
#define LOOK_INTERVAL_NS NS_PER_SECOND
/* So that the last minutes of a topic say what each node runs. */
#define REPORT_INTERVAL_NS (300 * NS_PER_SECOND)

/* 1 if the file has changed, and was read; 0 if it has not. */
static int read_if_changed(const char *path, size_t limit, struct watched_file *file,
                           struct buffer *out, struct error *err)
{
	const struct stat *old = &file->status;
	struct stat new = {};
	int r = stat(path, &new) < 0 ? -errno : S_ISREG(new.st_mode) ? 0 : -EBADFD;

	if (file->is_read && stat_is_same_file(&new, old) && new.st_size == old->st_size &&
	    !memcmp(&new.st_ctim, &old->st_ctim, sizeof(new.st_ctim)))
		return 0;
	file->is_read = true;
	file->status = new;
	buffer_extend(out, 0);
	r = r ?: file_read(AT_FDCWD, path, limit, out);
	/* Such a failure says nothing of the file. */
	if (r == -EMFILE || r == -ENFILE || r == -ENOMEM || r == -EIO)
		file->is_read = false;
	if (r == -EBADFD)
		return error_set(err, r, "%s is no regular file", path);
	return r < 0 ? error_errno(err, r, "cannot read %s", path) : 1;
}

/* `why` is NULL once all is well. The same fault is logged once. */
static void set_fault(struct daemon *daemon, struct watched_file *file, const char *action,
                      const char *actor, const char *why)
{
	_cleanup_message_ Corpoclaw__FleetState *state = NULL;
	_cleanup_free_ char *last = file->fault;
	struct buffer shown = {};

	if (why)
		text_escape_message(&shown, why);
	file->fault = shown.data;
	/* Else the log's last word would be the refusal. */
	if (!why && last)
		daemon->member.report_at = 0;
	if (!why || !strcmp(file->fault, last ?: ""))
		return;
	state = member_state(daemon);
	daemon_log_action(daemon, ADMIN_ACTION(.action = (char *)action, .refused = true,
	                                       .actor = (char *)actor, .detail = file->fault,
	                                       .fleet = state));
}

static int read_bundle(const struct daemon *daemon, const struct buffer *text, struct rollout *out,
                       struct error *err)
{
	const struct fleet_config *config = &daemon->config.fleet;

	return rollout_read(text->data, text->size,
	                    &(struct signed_by){ config->name, &config->keys }, out, err);
}

static void swap(struct rollout *a, struct rollout *b)
{
	struct rollout kept = *a;

	*a = *b;
	*b = kept;
}

void member_recall_bundle(struct daemon *daemon)
{
	_cleanup_(rollout_free) struct rollout stored = {};
	_cleanup_buffer_ struct buffer text = {};
	struct member *member = &daemon->member;
	struct error err;
	int r = file_read(daemon->state_fd, FLEET_FOLDER "/" STORED, 2 * ROLLOUT_SIZE_MAX, &text);

	member->bundle_file.is_read = member->labels_file.is_read = false;
	if (!daemon->config.fleet.bundle) {
		free(TAKE_PTR(member->bundle_file.fault));
	} else if (r < 0 && r != -ENOENT) {
		return; /* the one in memory, and its serial, must not go for that */
	} else if (!r && read_bundle(daemon, &text, &stored, &err) < 0) {
		rollout_free(&stored);
		rollout_free(&member->rollout);
		error_prepend(&err, "the bundle that the node had is dropped");
		set_fault(daemon, &member->bundle_file, "bundle", "", err.message);
	}
	swap(&member->rollout, &stored);
}

static void look_at_bundle(struct daemon *daemon, const char *path)
{
	_cleanup_(rollout_free) struct rollout offered = {};
	_cleanup_buffer_ struct buffer text = {};
	struct member *member = &daemon->member;
	_cleanup_free_ char *actor = NULL;
	struct error err;
	int r = read_if_changed(path, 2 * ROLLOUT_SIZE_MAX, &member->bundle_file, &text, &err);

	if (!r)
		return;
	if (r > 0) {
		r = read_bundle(daemon, &text, &offered, &err)
		            ?: rollout_supersedes(&offered, &member->rollout, &err);
		if (r < 0)
			error_prepend(&err, "%s (%.19s)", path,
			              digest_text_of(text.data, text.size).text);
	}
	/* Unless it is stored, a restart would take an older one. */
	if (r > 0) {
		r = member_store(daemon, STORED, text.data, text.size);
		member->bundle_file.is_read = !r;
		if (r < 0)
			error_format(&err, -r, "cannot keep the bundle in %s", daemon->state_dir);
		else
			swap(&member->rollout, &offered);
	}
	if (r < 0 && *offered.origin.signer.name)
		actor = signed_actor(&offered.origin);
	set_fault(daemon, &member->bundle_file, "bundle", actor ?: "", r < 0 ? err.message : NULL);
}

static void look_at_labels(struct daemon *daemon, const char *path)
{
	_cleanup_buffer_ struct buffer text = {};
	struct member *member = &daemon->member;
	json_auto_t *labels = json_object();
	struct error err;
	int r = read_if_changed(path, LABELS_FILE_MAX, &member->labels_file, &text, &err);

	if (!r)
		return;
	r = r < 0 ? r : labels_add_text(labels, path, text.data, text.size, &err);
	if (!r) {
		json_decref(member->file_labels);
		member->file_labels = json_incref(labels);
	}
	set_fault(daemon, &member->labels_file, "labels", "", r < 0 ? err.message : NULL);
}

static void tell_sandboxes(struct daemon *daemon, const struct stance *stance, char *actor)
{
	Corpoclaw__BundleUpdate update = CORPOCLAW__BUNDLE_UPDATE__INIT;
	Corpoclaw__Order order = CORPOCLAW__ORDER__INIT;
	struct ward *ward;
	const char *name;
	json_t *entry;

	json_object_foreach(stance->enforced, name, entry)
		*ARRAY_PUSH(update.policies, update.n_policies) =
			policy_set_input(stance->enforced, stance->shadow, name);
	update.actor = actor;
	order.type_case = CORPOCLAW__ORDER__TYPE_BUNDLE;
	order.bundle = &update;
	TAILQ_FOREACH(ward, &daemon->wards, link)
		if (ward_is_running(ward) && !ward->doomed)
			ward_send(daemon, ward, &order, NULL);
	while (update.n_policies)
		message_free(update.policies[--update.n_policies]);
	free((void *)update.policies);
}

static void announce(struct daemon *daemon, uint64_t now)
{
	struct member *member = &daemon->member;
	const struct rollout *rollout = &member->rollout;
	const struct stance stance = rollout_stance(rollout, member->labels);
	bool changed = strcmp(member->announced.text, rollout->origin.digest.text) != 0 ||
	               strcmp(member->announced_stage ?: "", stance.stage) != 0;
	_cleanup_message_ Corpoclaw__FleetState *state = NULL;
	_cleanup_free_ char *actor = NULL, *detail = NULL;

	if (!changed && now < member->report_at)
		return;
	state = member_state(daemon);
	actor = changed && rollout->serial ? signed_actor(&rollout->origin) : xstrdup("");
	detail = xasprintf("serial %" PRIu64 ", %s", rollout->serial, stance.stage);
	daemon_log_action(daemon, ADMIN_ACTION(.action = changed ? "bundle" : "bundle_report",
	                                       .actor = actor, .subject = state->bundle_digest,
	                                       .detail = detail, .fleet = state));
	member->announced = rollout->origin.digest;
	member->announced_stage = stance.stage;
	member->report_at = now + REPORT_INTERVAL_NS;
	if (changed && stance.enforced)
		tell_sandboxes(daemon, &stance, actor);
}

void member_look(struct daemon *daemon, uint64_t now)
{
	const struct fleet_config *config = &daemon->config.fleet;
	struct member *member = &daemon->member;

	if (config->labels_file) {
		look_at_labels(daemon, config->labels_file);
	} else {
		json_decref(TAKE_PTR(member->file_labels));
		free(TAKE_PTR(member->labels_file.fault));
	}
	json_decref(member->labels);
	member->labels = json_object();
	json_object_update(member->labels, member->file_labels);
	json_object_update(member->labels, config->labels);
	if (config->bundle)
		look_at_bundle(daemon, config->bundle);
	/* Without its labels, a canary would take its sandboxes back to the current policies. */
	if (config->name && (!config->labels_file || member->file_labels))
		announce(daemon, now);
	member->look_at = config->name || config->labels_file ? now + LOOK_INTERVAL_NS : 0;
}

void member_forget_bundle(struct member *member)
{
	rollout_free(&member->rollout);
	json_decref(TAKE_PTR(member->file_labels));
	json_decref(TAKE_PTR(member->labels));
	free(TAKE_PTR(member->bundle_file.fault));
	free(TAKE_PTR(member->labels_file.fault));
}
