/* SPDX-License-Identifier: Apache-2.0 */
/* Whether a caller may have the run that they ask for, and under which names. */
#include "agent/daemon/daemon.h"
#include "agent/dns/resolver.h"
#include "agent/tenant/rights.h"
#include "agent/tenant/users.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

#define COMMAND_BYTES_MAX (2u << 20)

int admission_check_label(const char *what, const char *label, size_t most, struct error *err)
{
	_cleanup_buffer_ struct buffer shown = {};

	if (strlen(label) > most)
		return error_set(err, EINVAL, "the %s is longer than %zu bytes", what, most);
	text_escape_message(&shown, label);
	if (strcmp(shown.data, label) != 0 || strchr(label, '\n'))
		return error_set(err, EINVAL, "the %s must be UTF-8 without control characters",
		                 what);
	return 0;
}

int admission_check_policy(const Corpoclaw__PolicyInput *policy, struct error *err)
{
	if (!policy || (!*policy->path && !policy->n_profiles))
		return error_set(err, EINVAL, "there is no policy and no profile");
	if (*policy->bundled || policy->candidate)
		return error_set(err, EPERM, "only the agent takes a policy from its bundle");
	return 0;
}

static int check_form(const Corpoclaw__RunRequest *request, struct error *err)
{
	size_t bytes = 0;

	for (size_t i = 0; i < request->n_argv; i++) {
		if (request->argv[i].len &&
		    memchr(request->argv[i].data, '\0', request->argv[i].len))
			return error_set(err, EINVAL, "argument %zu has a NUL in it", i);
		bytes += request->argv[i].len + sizeof(char *);
	}
	if (!request->n_argv && !request->explain)
		return error_set(err, EINVAL, "there is no command");
	if (bytes > COMMAND_BYTES_MAX)
		return error_set(err, E2BIG, "the command is longer than %u MiB",
		                 COMMAND_BYTES_MAX >> 20);
	if (admission_check_policy(request->policy, err) < 0)
		return -EINVAL;
	if ((unsigned int)request->template_use > CORPOCLAW__TEMPLATE_USE__TEMPLATE_SAVE ||
	    (request->template_use == CORPOCLAW__TEMPLATE_USE__TEMPLATE_SAVE &&
	     !*request->template_))
		return error_set(err, EINVAL, "that is no use of a template");
	if (*request->workspace != '/')
		return error_set(err, EINVAL, "the workspace must be an absolute path");
	if (*request->dns && resolver_check_upstream(request->dns, err) < 0)
		return error_wrap(err, EINVAL, "CORPOCLAW_DNS");
	return admission_check_label("tenant", request->tenant, LABEL_MAX, err) ?: admission_check_label("user", request->user, LABEL_MAX, err) ?:
	       admission_check_label("task", request->task, LABEL_MAX, err);
}

static int check_quota(const struct daemon *daemon, const struct peer *peer, struct error *err)
{
	const struct ward *ward;
	unsigned int running = 0;

	TAILQ_FOREACH(ward, &daemon->wards, link)
		running += ward_is_running(ward) && ward->info->owner_uid == peer->uid;
	if (running >= daemon->config.sandboxes_per_user)
		return error_set(err, EDQUOT,
		                 "%s has %u sandboxes, which is the agent's sandboxes_per_user",
		                 peer->name, running);
	return 0;
}

static int check_rights(const struct daemon *daemon, const struct peer *peer,
                        const Corpoclaw__RunRequest *request, struct error *err)
{
	const char *const names[][2] = { { "user", request->user },
		                         { "account", request->account } };

	if (peer->uid == 0)
		return 0;
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (*names[i][1] && strcmp(names[i][1], peer->name) != 0)
			return error_set(err, EPERM, "only root may name another %s; yours is '%s'",
			                 names[i][0], peer->name);
	if (request->template_use == CORPOCLAW__TEMPLATE_USE__TEMPLATE_SAVE)
		return error_set(err, EPERM, "only root may make a template");
	if (*request->dns)
		return error_set(err, EPERM, "only root may choose the resolver");
	if (*request->serves)
		return error_set(err, EPERM, "only a supervisor starts a tool server");
	return check_quota(daemon, peer, err);
}

int admission_check(const struct daemon *daemon, const struct peer *peer,
                    Corpoclaw__RunRequest *request, Corpoclaw__Order **out, struct error *err)
{
	Corpoclaw__SandboxInfo info = CORPOCLAW__SANDBOX_INFO__INIT;
	Corpoclaw__Account account = CORPOCLAW__ACCOUNT__INIT;
	Corpoclaw__Assign assign = CORPOCLAW__ASSIGN__INIT;
	Corpoclaw__Order order = CORPOCLAW__ORDER__INIT;
	_cleanup_(peer_free) struct peer named = {};
	_cleanup_(rights_free) struct rights rights = {};
	Corpoclaw__SecretSource *secrets[SECRETS_MAX];
	_cleanup_(gpu_offers_free) Corpoclaw__GpuOffers gpus = CORPOCLAW__GPU_OFFERS__INIT;
	Corpoclaw__TokenTerms tokens = CORPOCLAW__TOKEN_TERMS__INIT;
	_cleanup_(strings_free) struct strings caveats = {};
	const char *tenant = request->tenant;
	const struct peer *owner = peer;
	int r = check_form(request, err) ?: check_rights(daemon, peer, request, err);

	if (r < 0)
		return r;
	if (peer->uid == 0 && *request->account) {
		if (peer_of_account(request->account, &named) < 0)
			return error_set(err, ENOENT, "this host has no account '%s'",
			                 request->account);
		owner = &named;
	}
	if (*request->serves && owner->uid != 0 && check_quota(daemon, owner, err) < 0)
		return -EDQUOT;
	if (peer->uid != 0 || !*tenant)
		r = tenant_of_user(&daemon->config, owner, request->tenant, &tenant, err);
	r = r ?: rights_of_tenant(&daemon->config, daemon, tenant, &rights, err);
	if (r < 0)
		return r;
	account.uid = owner->uid;
	account.gid = owner->gid;
	account.groups = owner->groups;
	account.n_groups = owner->group_count;
	account.name = owner->name;
	account.home = owner->home;
	account.real_home = owner->real_home;

	info.user = *request->user ? request->user : owner->name;
	info.tenant = (char *)tenant;
	info.task = request->task;
	info.owner_uid = owner->uid;
	info.started_ns = clock_ns(CLOCK_REALTIME);
	info.argv = request->argv;
	info.n_argv = request->n_argv;
	info.state = "starting";

	credentials_list_rights(daemon, owner, info.user, tenant, &caveats);
	tokens.caveats = caveats.items;
	tokens.n_caveats = caveats.count;
	tokens.lifetime_ms = daemon->config.tokens.lifetime_ms;

	assign.request = request;
	assign.info = &info;
	assign.actor = peer->actor;
	assign.account = &account;
	assign.bounds = rights.bounds;
	assign.n_bounds = rights.bound_count;
	assign.secrets = secrets;
	assign.n_secrets = secret_sources_of(&daemon->config.secrets, tenant, info.user, secrets);
	gpu_offers_make(&daemon->config.gpus, tenant, &gpus);
	assign.gpus = &gpus;
	assign.tokens = &tokens;
	assign.has_approvers = daemon->config.approvers != NULL;
	assign.identity = daemon->config.identity;
	order.type_case = CORPOCLAW__ORDER__TYPE_ASSIGN;
	order.assign = &assign;
	*out = message_copy(&order.base);
	return 0;
}
