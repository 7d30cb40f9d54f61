/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/daemon/daemon.h"
#include "agent/fleet/bundle.h"
#include "agent/fleet/labels.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"

int member_store(const struct daemon *daemon, const char *name, const char *text, size_t size)
{
	_cleanup_free_ char *path = xasprintf(FLEET_FOLDER "/%s", name);

	if (mkdirat(daemon->state_fd, FLEET_FOLDER, 0700) == 0)
		fsync(daemon->state_fd);
	return file_replace(daemon->state_fd, path, text, size, 0600, true);
}

int member_open(struct daemon *daemon, struct error *err)
{
	int r = member_load_book(daemon, err);

	if (r < 0)
		return r;
	member_init_reader(&daemon->member);
	daemon->member.is_open = true;
	member_sweep(daemon);
	member_configure(daemon);
	return 0;
}

void member_configure(struct daemon *daemon)
{
	member_recall_bundle(daemon);
	member_look(daemon, clock_ns(CLOCK_MONOTONIC));
	member_configure_reader(daemon);
}

void member_tick(struct daemon *daemon, uint64_t now)
{
	struct member *member = &daemon->member;

	if (member->look_at && member->look_at <= now)
		member_look(daemon, now);
	if (member->reader.due_at && member->reader.due_at <= now)
		member_start_reader(daemon);
	member_settle_orders(daemon);
	member->due_at = member->look_at;
	if (member->reader.due_at)
		member->due_at = MIN(member->look_at ?: UINT64_MAX, member->reader.due_at);
}

void member_close(struct daemon *daemon)
{
	struct member *member = &daemon->member;

	if (member->is_open) {
		child_end(daemon, &member->reader);
		member->following = true; /* so that the book is stored */
		member_settle_orders(daemon);
	}
	member_forget_bundle(member);
	member_forget_orders(member);
}

int member_policy(const struct daemon *daemon, const char *name, Corpoclaw__PolicyInput **out,
                  struct error *err)
{
	const struct member *member = &daemon->member;
	const struct stance stance = rollout_stance(&member->rollout, member->labels);

	if (!stance.enforced)
		return error_set(err, ENOENT,
		                 "this node has no bundle to take '%s' from; see `corpoclaw bundle "
		                 "status`",
		                 name);
	*out = policy_set_input(stance.enforced, stance.shadow, name);
	return *out ? 0 : error_set(err, ENOENT, "the node's bundle has no policy '%s'", name);
}

static bool is_of_pool(const struct daemon *daemon, const char *tenant)
{
	const char *only = json_string_value(json_object_get(daemon->member.labels, LABEL_POOL));
	const struct strings *tenants = &daemon->config.fleet.tenants;

	return (!tenants->count || strings_have(tenants, tenant)) &&
	       (!only || !strcmp(only, tenant));
}

int member_admit(const struct daemon *daemon, const Corpoclaw__Assign *assign, struct error *err)
{
	const char *tenant = assign->info->tenant;
	const struct bar *bar =
		order_book_find_bar(&daemon->member.book, tenant, assign->request->task);
	_cleanup_free_ char *barred = bar ? target_describe(&bar->target) : NULL;

	if (bar)
		return error_set(err, EPERM, "%s is barred until an operator runs `corpoclaw lift`",
		                 *bar->target.name ? barred : "all work");
	if (daemon->config.fleet.labels_file && !daemon->member.file_labels)
		return error_set(err, EAGAIN,
		                 "this node does not know its labels yet, and so whose it is");
	if (!is_of_pool(daemon, tenant))
		return error_set(err, EPERM, "this node is not in the pool of tenant '%s'", tenant);
	return 0;
}
