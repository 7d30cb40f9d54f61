/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/approval/asks.h"

#include <arpa/nameser.h>
#include <netinet/in.h>

#include "agent/approval/approval.h"
#include "agent/sandbox/decision.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "policy-compiler/change.h"
#include "policy-compiler/intersect.h"
#include "policy-compiler/range.h"
#include "policy-compiler/services.h"
#include "policy-compiler/values.h"

#define ASKS_MAX 64
/* A client's resolver gives up after five tries of five seconds. */
#define LOOKUP_WAIT_NS (22 * NS_PER_SECOND)

enum ask_state {
	ASK_OPEN,
	ASK_ADDED,
	ASK_REFUSED,
};

struct ask {
	char name[NAME_SIZE];
	uint16_t port;
	bool udp;
	bool unlisted; /* the name itself, and not just this port */
	size_t phase;
	enum ask_state state;
	uint64_t since_ns;
	char *id;
	char *rule; /* in YAML */
};

struct asks {
	struct ask items[ASKS_MAX];
	size_t count;
};

static size_t count_of(const struct supervisor *supervisor)
{
	return supervisor->asks ? supervisor->asks->count : 0;
}

static bool checks_tls(const struct ask *ask)
{
	return ask->port == HTTPS_PORT && !ask->udp;
}

static char *rule_text(const struct supervisor *supervisor, const struct ask *ask)
{
	const struct policy_phase *phase = policy_own_phase(supervisor->policy);
	struct buffer text = {};

	/* YAML could read a lone word, such as null, as something else. */
	buffer_printf(&text, strchr(ask->name, '.') ? "{name: %s" : "{name: '%s'", ask->name);
	buffer_printf(&text, ", ports: [%u]%s%s", ask->port, ask->udp ? ", protocol: udp" : "",
	              checks_tls(ask) ? "" : ", tls: false");
	if (phase)
		buffer_printf(&text, ", phases: ['%s']", phase->name);
	buffer_printf(&text, "}");
	return buffer_take(&text);
}

/* Under four eyes, only root may answer for its own sandbox. */
static bool answers_at_terminal(const struct supervisor *supervisor)
{
	return supervisor->request->terminal && supervisor->client.fd >= 0 &&
	       (!supervisor->assignment->assign->has_approvers || !supervisor->info.owner_uid);
}

static void send_prompt(struct supervisor *supervisor, const struct ask *ask)
{
	Corpoclaw__Prompt prompt = CORPOCLAW__PROMPT__INIT;
	Corpoclaw__Notice notice = CORPOCLAW__NOTICE__INIT;
	Corpoclaw__Reply reply = CORPOCLAW__REPLY__INIT;

	prompt.approval_id = ask->id;
	prompt.subject = ask->rule;
	prompt.closed = ask->state != ASK_OPEN;
	notice.prompt = &prompt;
	reply.type_case = CORPOCLAW__REPLY__TYPE_NOTICE;
	reply.notice = &notice;
	if (answers_at_terminal(supervisor))
		supervisor_reply(supervisor, &reply);
}

/* The rule joins the sandbox's own policy, so that its bounds have the last word, now and later. */
static int add_rule(struct supervisor *supervisor, const struct ask *ask, struct error *err)
{
	const Corpoclaw__PolicyInput *own = supervisor->request->policy;
	_cleanup_free_ char *text = xasprintf("{version: 1, egress: {allow: [%s]}}", ask->rule);
	_cleanup_free_ char *actor = xasprintf("the approval %s", ask->id);
	_cleanup_free_ Corpoclaw__PolicyAddition **additions = NULL;
	Corpoclaw__PolicyAddition addition = CORPOCLAW__POLICY_ADDITION__INIT;
	_cleanup_message_ Corpoclaw__PolicyInput *input = NULL;
	Corpoclaw__PolicyInput wider = *own;
	struct policy *policy = NULL;
	int r;

	addition.label = ask->id;
	addition.text = text;
	wider.n_additions = 0;
	for (size_t i = 0; i <= own->n_additions; i++)
		*ARRAY_PUSH(additions, wider.n_additions) =
			i < own->n_additions ? own->additions[i] : &addition;
	wider.additions = additions;
	input = message_copy(&wider.base);
	r = supervisor_compile(supervisor, input, &policy, err);
	if (r < 0)
		return r;
	policy_keep_fixed(policy, supervisor->first_policy);
	r = supervisor_change_policy(supervisor, policy, actor, 0, NULL, err);
	if (!r)
		supervisor_keep_own_policy(supervisor, input);
	return r;
}

static void settled(struct supervisor *supervisor, uint64_t index, Broker__Fate fate,
                    _unused_ const char *id)
{
	struct ask *ask = &supervisor->asks->items[index];
	struct error err;

	ask->state = ASK_REFUSED;
	send_prompt(supervisor, ask);
	if (fate != BROKER__FATE__FATE_APPROVED || supervisor->lingers)
		return;
	if (add_rule(supervisor, ask, &err) < 0)
		supervisor_notice(supervisor, "%s stays denied: %s", ask->name, err.message);
	else
		ask->state = ASK_ADDED;
}

/* One that is open or refused stands for all of the name's ports. */
static struct ask *find(const struct supervisor *supervisor, const struct ask *wanted)
{
	for (size_t i = 0; i < count_of(supervisor); i++) {
		struct ask *ask = &supervisor->asks->items[i];

		if (ask->phase == wanted->phase && !strcmp(ask->name, wanted->name) &&
		    (ask->state != ASK_ADDED ||
		     (ask->port == wanted->port && ask->udp == wanted->udp)))
			return ask;
	}
	return NULL;
}

static bool was_closed_by_phase(const struct supervisor *supervisor, const char *name)
{
	const struct policy *whole = policy_whole(supervisor->policy);

	for (size_t i = 0; i < count_of(supervisor); i++) {
		struct ask *ask = &supervisor->asks->items[i];

		/* Then it is an approval, not the policy, that gave it to another phase. */
		if (ask->unlisted && !strcmp(ask->name, name))
			return false;
	}
	return policy_name_status(supervisor->policy, name) != NAME_ALLOWED &&
	       policy_name_status(whole, name) == NAME_ALLOWED;
}

/* Why it is denied unasked, or NULL. */
static const char *obstacle(const struct supervisor *supervisor, const struct ask *ask)
{
	const struct port_range port = { ask->port, ask->port };
	const struct egress_rule rule = { .name = ask->name,
		                          .udp = ask->udp,
		                          .tls = checks_tls(ask),
		                          .ports = &port,
		                          .port_count = 1 };

	if (!answers_at_terminal(supervisor) && !supervisor->assignment->assign->has_approvers)
		return "there is nobody to ask, with no terminal and no approvals.group";
	if (enforcer_is_narrowed(supervisor->slot.enforcer))
		return "the sandbox's egress has been narrowed";
	if (was_closed_by_phase(supervisor, ask->name))
		return "the policy keeps it for another phase";
	if (policy_name_brokered(supervisor->policy, ask->name) ||
	    policy_name_is_service(ask->name) || policy_name_is_sandbox(ask->name))
		return "only the policy can allow that name";
	if (policy_bound_against_rule(supervisor->policy, &rule))
		return "the operator's ceiling or the tenant's policy does not allow it";
	if (count_of(supervisor) == ASKS_MAX)
		return "the sandbox has had all its questions";
	return NULL;
}

/* NULL if there is no question for it, and will be none. */
static const struct ask *offer(struct supervisor *supervisor, const char *name, uint16_t port,
                               bool udp)
{
	struct ask wanted = { .port = port, .udp = udp, .phase = supervisor->phases.index };
	const struct ask *known;
	const char *why, *id;

	if (!supervisor->policy->asks || supervisor->ending || !port ||
	    policy_parse_name(name, wanted.name, NULL) < 0 ||
	    policy_name_status(supervisor->policy, wanted.name) == NAME_IGNORED)
		return NULL;
	known = find(supervisor, &wanted);
	why = known ? NULL : obstacle(supervisor, &wanted);
	if (why)
		supervisor_notice(supervisor, "%s is denied unasked: %s", wanted.name, why);
	if (known || why)
		return known;

	supervisor->asks = supervisor->asks ?: xcalloc(1, sizeof(*supervisor->asks));
	wanted.unlisted = policy_name_status(supervisor->policy, wanted.name) == NAME_UNLISTED;
	wanted.rule = rule_text(supervisor, &wanted);
	id = approval_ask(supervisor, &(struct approval_request){
					      "destination", wanted.rule,
					      "to be allowed for the rest of this run or phase",
					      settled, supervisor->asks->count });
	if (!id) {
		free(wanted.rule);
		return NULL;
	}
	wanted.id = xstrdup(id);
	wanted.since_ns = clock_ns(CLOCK_MONOTONIC);
	send_prompt(supervisor, &wanted);
	supervisor->asks->items[supervisor->asks->count] = wanted;
	return &supervisor->asks->items[supervisor->asks->count++];
}

/* A lookup has no port, so the question is for HTTPS. Any other port is asked for when it is used.
 */
enum dns_answer asks_hear_lookup(struct supervisor *supervisor, const struct dns_lookup *lookup)
{
	const struct ask *ask;

	if (lookup->result != DNS_SINKHOLE &&
	    (lookup->result != DNS_EMPTY || lookup->type != ns_t_aaaa ||
	     policy_name_status(supervisor->policy, lookup->name) != NAME_UNLISTED))
		return DNS_ANSWER_GIVE;
	ask = offer(supervisor, lookup->name, HTTPS_PORT, false);
	if (!ask || ask->state != ASK_OPEN)
		return DNS_ANSWER_GIVE;
	/* A client would keep the sinkhole's address past the approval. */
	return clock_ns(CLOCK_MONOTONIC) - ask->since_ns < LOOKUP_WAIT_NS ? DNS_ANSWER_WITHHOLD
	                                                                  : DNS_ANSWER_FAIL;
}

void asks_hear_refusal(struct supervisor *supervisor, const struct kernel_report *report)
{
	const struct flow_key *key = &report->event.flow.key;
	const char *name = lookups_name_of(&supervisor->lookups, &key->remote);

	if (report->event.reason == REASON_UNLISTED_TARGET && report->event.flow.far_port)
		offer(supervisor, report->text.name, report->event.flow.far_port, false);
	else if (report->event.reason == REASON_UNLISTED && name && !report->event.flow.via &&
	         policy_name_status(supervisor->policy, name) == NAME_ALLOWED &&
	         (key->protocol == IPPROTO_TCP || key->protocol == IPPROTO_UDP))
		offer(supervisor, name, key->remote_port, key->protocol == IPPROTO_UDP);
}

void asks_withdraw(struct supervisor *supervisor)
{
	for (size_t i = 0; i < count_of(supervisor); i++) {
		struct ask *ask = &supervisor->asks->items[i];

		if (ask->state == ASK_OPEN) {
			ask->state = ASK_REFUSED;
			approval_withdraw(supervisor, ask->id);
			send_prompt(supervisor, ask);
		}
	}
}

void asks_sum_up(struct supervisor *supervisor)
{
	_cleanup_buffer_ struct buffer text = {};

	asks_withdraw(supervisor);
	for (size_t i = 0; i < count_of(supervisor); i++) {
		struct ask *ask = &supervisor->asks->items[i];

		if (ask->state == ASK_ADDED)
			buffer_printf(
				&text, "%s\n    - %s",
				text.size ? ""
					  : "to keep what was approved, add under egress.allow:",
				ask->rule);
	}
	if (text.size)
		supervisor_tell(supervisor, text.data, false);
}
