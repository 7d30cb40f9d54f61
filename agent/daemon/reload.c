/* SPDX-License-Identifier: Apache-2.0 */
/* Reading the configuration again: all of it takes effect, or none. */
#include "agent/daemon/config_changes.h"
#include "agent/daemon/daemon.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

/* A supervisor is given these once, as it starts. */
static const char *const given_to_supervisors[] = {
	"dns",
	"on_disk_full",
	"sensor_patience",
	"vm.kernel",
	"vm.boot_patience",
	"pods.cri",
	"pods.cluster_dns",
	"pods.cluster_domain",
	"pods.service_cidrs",
};

static void swap(struct config *a, struct config *b)
{
	struct config kept = *a;

	*a = *b;
	*b = kept;
}

/* The likeliest to fail comes first, since a key's hand-over stays in the log. */
static int apply(struct daemon *daemon, const char *actor, struct error *err)
{
	return monitoring_configure(daemon, err) ?:
	       sealer_configure(daemon->sealing.sealer, &daemon->config.log.seal, actor, err) ?:
	       shipping_configure(daemon, err);
}

static int replace_config(struct daemon *daemon, const char *actor, struct strings *changes,
                          struct error *err)
{
	_cleanup_(config_free) struct config other = {};
	struct error again;
	int r = config_load(daemon->config.path, &other, err) ?: tenancy_load(&other.tenancy, err);

	if (r < 0)
		return r;
	/* As it is for a moment while some editors save it. */
	if (!other.settings.count && daemon->config.settings.count)
		return error_set(err, EINVAL,
		                 "%s is empty or gone; for the defaults, write `version: 1`",
		                 daemon->config.path ?: CONFIG_DEFAULT_PATH);
	config_list_changes(&daemon->config, &other, changes);
	tenancy_list_changes(&daemon->config.tenancy, &other.tenancy, changes);
	swap(&daemon->config, &other);
	r = apply(daemon, actor, err);
	if (r < 0) {
		swap(&daemon->config, &other);
		if (apply(daemon, actor, &again) < 0)
			daemon_complain("%s", again.message);
	}
	return r;
}

static void renew_spares(struct daemon *daemon, const struct strings *changes,
                         struct strings *deferred)
{
	for (size_t i = 0; i < changes->count; i++) {
		bool given = false;

		for (size_t j = 0; j < ARRAY_SIZE(given_to_supervisors); j++)
			given |= !strcmp(changes->items[i], given_to_supervisors[j]);
		if (given)
			strings_add(deferred, xstrdup(changes->items[i]));
		if (given || !strcmp(changes->items[i], "spare_slots")) {
			wards_dismiss(daemon, true);
			daemon->refill_at = clock_ns(CLOCK_MONOTONIC);
		}
	}
}

static void describe(const struct strings *changes, struct buffer *out)
{
	for (size_t i = 0; i < changes->count; i++)
		buffer_printf(out, "%s%s", i ? "; " : "", changes->items[i]);
	if (!changes->count)
		buffer_printf(out, "nothing changed");
}

int daemon_reload(struct daemon *daemon, uid_t caller, const char *actor, Corpoclaw__Reply **out,
                  struct error *err)
{
	_cleanup_(strings_free) struct strings changes = {}, deferred = {};
	Corpoclaw__Reloaded reloaded = CORPOCLAW__RELOADED__INIT;
	Corpoclaw__Reply reply = CORPOCLAW__REPLY__INIT;
	_cleanup_buffer_ struct buffer detail = {};
	_cleanup_free_ char *file = text_escaped(daemon->config.path ?: CONFIG_DEFAULT_PATH);
	int r;

	if (caller != 0)
		return error_set(err, EPERM, "only root may reload the agent");
	if (daemon->leaving)
		return error_set(err, ESHUTDOWN, "the agent is stopping");
	r = replace_config(daemon, actor, &changes, err);
	daemon->monitoring.reload_failed = r < 0;
	if (r < 0)
		return r;

	describe(&changes, &detail);
	daemon_log_action(daemon, ADMIN_ACTION(.action = "reload", .actor = (char *)actor,
	                                       .subject = file, .detail = detail.data));
	storage_wake(daemon);
	daemon->idle_at = 0;
	renew_spares(daemon, &changes, &deferred);
	pools_configure(daemon);
	member_configure(daemon);
	patrol_request(daemon);
	reloaded.changes = changes.items;
	reloaded.n_changes = changes.count;
	reloaded.for_new_sandboxes = deferred.items;
	reloaded.n_for_new_sandboxes = deferred.count;
	reply.type_case = CORPOCLAW__REPLY__TYPE_RELOADED;
	reply.reloaded = &reloaded;
	*out = message_copy(&reply.base);
	return 0;
}
