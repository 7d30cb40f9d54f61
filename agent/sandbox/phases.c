/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/sandbox/phases.h"

#include <arpa/nameser.h>
#include <jansson.h>

#include "agent/broker/broker.h"
#include "agent/sandbox/phase_signal.h"
#include "agent/sandbox/supervisor.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "policy-compiler/change.h"

void phases_select(const struct supervisor *supervisor, struct policy **policy)
{
	struct policy *whole = *policy;

	if (!whole->phase_count)
		return;
	*policy = policy_hold_phase(whole, MIN(supervisor->phases.index, whole->phase_count - 1));
	policy_free(whole);
}

/* Each command goes behind the wrappers that the run's own has so far. */
static char *describe_phases(const struct policy *whole, const struct strings *wrappers)
{
	json_t *list = json_array();
	json_auto_t *file = json_pack("{si so}", "version", PHASE_FILE_VERSION, "phases", list);

	for (size_t i = 0; i < whole->phase_count; i++) {
		const struct policy_phase *phase = &whole->phases[i];
		json_t *words = json_array();

		for (size_t j = 0; phase->run && j < wrappers->count; j++)
			json_array_append_new(words, json_string(wrappers->items[j]));
		for (const char *const *word = phase->run; word && *word; word++)
			json_array_append_new(words, json_string(*word));
		json_array_append_new(list,
		                      json_pack("{ss so}", "name", phase->name, "run", words));
	}
	return json_dumps(file, 0);
}

static void put_driver_first(struct strings *argv)
{
	static const char *const driver[] = { INSIDE_PATH, "phase", "drive", "--" };
	_cleanup_(strings_free) struct strings rest = *argv;

	*argv = (struct strings){};
	for (size_t i = 0; i < ARRAY_SIZE(driver); i++)
		strings_add(argv, xstrdup(driver[i]));
	for (size_t i = 0; i < rest.count; i++)
		strings_add(argv, xstrdup(rest.items[i]));
}

int phases_furnish(struct supervisor *supervisor, struct error *err)
{
	const struct policy *whole = policy_whole(supervisor->policy);
	_cleanup_free_ char *text = NULL;

	if (!whole->phase_count)
		return 0;
	if (supervisor_is_warm_up(supervisor))
		return error_set(err, EOPNOTSUPP, "a template's warm-up cannot have 'phases'");
	if (whole->phases->run && !supervisor_may_run_inside_program(supervisor))
		return error_set(err, EPERM,
		                 "a phase's 'run' needs " INSIDE_PATH " in 'exec.allow'");
	if (whole->phases->run && !(whole->settings.socket_families & 1 << AF_INET))
		return error_set(err, EPERM,
		                 "a phase's 'run' needs inet in 'kernel.socket_families'");
	text = describe_phases(whole, &supervisor->argv);
	supervisor_add_file(supervisor, PHASE_FILE, text, strlen(text), 0444);
	if (whole->phases->run)
		put_driver_first(&supervisor->argv);
	return supervisor_add_inside_program(supervisor, err);
}

static bool allows_more(const struct policy *later, const struct policy *earlier)
{
	_cleanup_(strings_free) struct strings own = {};

	policy_list_own_settings(later, earlier, &own);
	for (size_t i = 0; i < own.count; i++)
		if (text_starts_with(own.items[i], "egress.allow"))
			return true;
	return false;
}

int phases_begin(struct supervisor *supervisor, struct error *err)
{
	const struct policy *whole = policy_whole(supervisor->policy);
	int r;

	for (size_t i = 1; i < whole->phase_count; i++)
		if (allows_more(whole->phases[i].policy, whole->phases[i - 1].policy))
			supervisor_notice(supervisor,
			                  "the phase '%s' allows what '%s' does not; code that "
			                  "runs in '%s' can leave "
			                  "something behind to use that",
			                  whole->phases[i].name, whole->phases[i - 1].name,
			                  whole->phases[i - 1].name);
	if (!whole->phase_count || !supervisor->broker)
		return 0;
	r = supervisor_draft_plan(supervisor, supervisor->policy, err);
	r = r ?: supervisor_send_plan(supervisor, err);
	return r ?: supervisor_await_plans(supervisor, err);
}

/* The index that follows the word, or -1. */
static int signalled_index(const char *name, const char *word)
{
	const char *digit = text_starts_with(name, word) ? name + strlen(word) : "";

	return *digit >= '0' && *digit <= '9' && !digit[1] ? *digit - '0' : -1;
}

bool phases_hear(struct supervisor *supervisor, const struct dns_lookup *lookup,
                 enum dns_answer *answer)
{
	const struct policy_phase *phase = policy_own_phase(supervisor->policy);
	int entered = signalled_index(lookup->name, PHASE_SIGNAL_ENTER);
	int index = MAX(entered, signalled_index(lookup->name, PHASE_SIGNAL_REACHED));
	struct phase_progress *progress = &supervisor->phases;

	if (!phase || lookup->type != ns_t_txt || index < 0)
		return false;
	*answer = (size_t)index <= progress->index ? DNS_ANSWER_GIVE : DNS_ANSWER_FAIL;
	if ((size_t)entered == progress->index + 1 && !phase->ended_by_host &&
	    (size_t)entered < supervisor->policy->whole->phase_count) {
		progress->move_wanted = true;
		*answer = DNS_ANSWER_WITHHOLD;
	}
	return true;
}

/* A sandbox that cannot have the next phase must not keep this one's rights. */
static int move_on(struct supervisor *supervisor, const char *actor, struct channel *caller,
                   struct error *err)
{
	struct phase_progress *progress = &supervisor->phases;
	struct policy *next = policy_hold_phase(supervisor->policy->whole, ++progress->index);
	const char *name = policy_own_phase(next)->name;
	int r;

	progress->move_wanted = false;
	progress->since_ns = clock_ns(CLOCK_MONOTONIC);
	asks_withdraw(supervisor);
	r = supervisor_change_policy(supervisor, next, actor, 0, caller, err);
	if (r < 0 && !supervisor->ending) {
		error_prepend(err, "the sandbox is ended, as it cannot move on to the phase '%s'",
		              name);
		supervisor->failure = *err;
		supervisor_end(supervisor, ENDING_ERROR);
	}
	supervisor_cast_shadow(supervisor);
	return r;
}

uint64_t phases_attend(struct supervisor *supervisor)
{
	const struct policy_phase *phase;
	uint64_t spent_ms;
	struct error err;

	if (supervisor->lingers || supervisor->ending)
		return UINT64_MAX;
	if (supervisor->phases.move_wanted)
		move_on(supervisor, "the workload", NULL, &err);
	phase = policy_own_phase(supervisor->policy);
	if (!phase || !phase->time_ms || supervisor->ending)
		return UINT64_MAX;
	spent_ms = (clock_ns(CLOCK_MONOTONIC) -
	            (supervisor->phases.since_ns ?: supervisor->started_ns)) /
	           NS_PER_MS;
	if (spent_ms < phase->time_ms)
		return MIN(phase->time_ms - spent_ms, UINT32_MAX) * NS_PER_MS;
	supervisor->phases.out_of_time = true;
	supervisor_end(supervisor, ENDING_TIME);
	return 0;
}

static int check_order(const struct supervisor *supervisor, const char *from, struct error *err)
{
	const struct policy_phase *phase = policy_own_phase(supervisor->policy);

	if (supervisor->lingers)
		return error_set(err, ESRCH, "its command has ended");
	if (!phase)
		return error_set(err, EINVAL, "the sandbox's policy has no phases");
	if (*from && strcasecmp(from, phase->name) != 0)
		return error_set(err, EALREADY, "the sandbox is in the phase '%s'", phase->name);
	if (supervisor->phases.index + 1 == supervisor->policy->whole->phase_count)
		return error_set(err, EALREADY, "the sandbox is in its last phase, '%s'",
		                 phase->name);
	return 0;
}

void phases_obey(struct supervisor *supervisor, const Corpoclaw__PhaseOrder *order)
{
	_cleanup_caller_ struct channel caller = supervisor_take_caller(supervisor);
	struct error err;

	if (check_order(supervisor, order->request->from, &err) < 0 ||
	    move_on(supervisor, order->actor, &caller, &err) < 0)
		supervisor_refuse(supervisor, &caller, order->actor, &err);
}
