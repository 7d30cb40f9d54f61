/* SPDX-License-Identifier: Apache-2.0 */
/* Gives agent/choice/tree.h the facts of this host and this request, and acts on its decision. */
#include "agent/choice/boots.h"
#include "agent/choice/tree.h"
#include "agent/choice/trial.h"
#include "agent/gpu/obstacles.h"
#include "agent/sandbox/runtime.h"
#include "agent/sandbox/supervisor.h"
#include "agent/template/template.h"
#include "base/text.h"

struct inquiry {
	struct supervisor *supervisor;
	/* The one last asked about. On a run, the tree stops asking when it has chosen. */
	const struct corpoclaw_plugin *plugin;
};

static int probe(void *context, const char *name, uint32_t *flags, struct error *detail)
{
	struct inquiry *inquiry = context;
	const struct corpoclaw_plugin *plugin = NULL;
	int r = runtime_load(inquiry->supervisor->slot.plan->lib_dir, name, &plugin, detail);

	if (plugin)
		*flags = plugin->flags;
	inquiry->plugin = plugin;
	return r;
}

/* Checked apart, so that a VMM is not blamed for the lack of one until the host restarts. */
static int check_guest_kernel(const Corpoclaw__Prepare *plan, struct error *err)
{
	_cleanup_(template_close) struct template kernel = {};

	return template_open_kernel(plan->state_dir, plan->lib_dir, plan->vm_kernel, &kernel, err);
}

/* A supervisor has one sandbox in its life, so the probe is another's. */
static int try_to_boot(const struct inquiry *inquiry, const char *name, struct error *detail)
{
	struct supervisor *supervisor = inquiry->supervisor;
	const char *state_dir = supervisor->slot.plan->state_dir;
	const struct corpoclaw_plugin *plugin = inquiry->plugin;
	const struct trial trial = {
		.state_dir = state_dir,
		.runtime = name,
		.accel = "kvm",
		.policy = "version: 1\nname: probe\n",
		.patience_ms = supervisor->slot.plan->boot_patience_ms,
	};
	_cleanup_close_ int lock = boots_lock(state_dir, plugin, detail);
	int r = lock < 0 ? lock : boots_recall(state_dir, plugin, detail);

	if (r != -EAGAIN)
		return r;
	if (check_guest_kernel(supervisor->slot.plan, detail) < 0)
		return -ENOENT;
	supervisor_notice(supervisor, "trying once whether %s boots a guest on this host", name);
	r = trial_run(&trial, detail);
	if (r < 0 && r != -EREMOTE && r != -ETIMEDOUT)
		return -EIO;
	return boots_record(state_dir, plugin, r < 0 ? detail->message : NULL, detail) ?: r;
}

static int boots(void *context, const char *name, struct error *detail)
{
	const struct inquiry *inquiry = context;
	const struct supervisor *supervisor = inquiry->supervisor;
	int r = boots_recall(supervisor->slot.plan->state_dir, inquiry->plugin, detail);

	return r == -EAGAIN && !supervisor->request->explain ? try_to_boot(inquiry, name, detail)
	                                                     : r;
}

/* The list owns the text. */
static char *printable(struct strings *keep, const char *text)
{
	struct buffer out = {};

	text_escape_message(&out, text);
	strings_add(keep, buffer_take(&out));
	return keep->items[keep->count - 1];
}

static void explain(struct supervisor *supervisor, const struct tree_decision *decision,
                    const char *refusal)
{
	static char *const states[] = { [CANDIDATE_AVAILABLE] = "available",
		                        [CANDIDATE_UNTRIED] = "untried",
		                        [CANDIDATE_UNAVAILABLE] = "unavailable",
		                        [CANDIDATE_UNFIT] = "unfit" };
	Corpoclaw__Candidate candidates[TREE_CANDIDATES_MAX], *list[TREE_CANDIDATES_MAX];
	Corpoclaw__Explanation explanation = CORPOCLAW__EXPLANATION__INIT;
	_cleanup_(strings_free) struct strings branches = {}, texts = {};
	Corpoclaw__Reply reply = CORPOCLAW__REPLY__INIT;

	for (size_t i = 0; i < decision->branches.count; i++)
		printable(&branches, decision->branches.items[i]);
	for (size_t i = 0; i < decision->count; i++) {
		candidates[i] = (Corpoclaw__Candidate)CORPOCLAW__CANDIDATE__INIT;
		candidates[i].runtime = printable(&texts, decision->candidates[i].name);
		candidates[i].state = states[decision->candidates[i].state];
		candidates[i].detail = printable(&texts, decision->candidates[i].detail.message);
		list[i] = &candidates[i];
	}
	explanation.runtime = printable(&texts, decision->chosen ? decision->chosen->name : "");
	explanation.refusal = printable(&texts, refusal);
	explanation.branches = branches.items;
	explanation.n_branches = branches.count;
	explanation.candidates = list;
	explanation.n_candidates = decision->count;
	reply.type_case = CORPOCLAW__REPLY__TYPE_EXPLANATION;
	reply.explanation = &explanation;
	supervisor_reply(supervisor, &reply);
	supervisor->explained = true;
}

static int open_template(const struct supervisor *supervisor, struct template *out,
                         struct error *err)
{
	const Corpoclaw__RunRequest *request = supervisor->request;

	if (!*request->template_ || supervisor->machine.origin == MACHINE_POOLED ||
	    supervisor_is_warm_up(supervisor))
		return 0;
	return template_open(supervisor->slot.plan->state_dir, request->template_,
	                     supervisor->info.tenant, out, err);
}

int supervisor_choose_runtime(struct supervisor *supervisor, struct error *err)
{
	const Corpoclaw__RunRequest *request = supervisor->request;
	_cleanup_(tree_decision_free) struct tree_decision decision = {};
	_cleanup_(template_close) struct template template = {};
	struct inquiry inquiry = { .supervisor = supervisor };
	struct error without_kvm;
	struct tree_facts facts = {
		.policy = supervisor->policy,
		.gpu = supervisor->policy->gpu_count,
		.bare_metal = supervisor->policy->gpu_count && host_is_bare_metal(),
		.runtime = request->runtime,
		.accel = request->accel,
		.template = request->template_,
		.cold = request->template_use == CORPOCLAW__TEMPLATE_USE__TEMPLATE_COLD,
		.without_kvm = boots_check_kvm(&without_kvm) < 0 ? without_kvm.message : NULL,
		.thorough = request->explain,
		.context = &inquiry,
		.probe = probe,
		.boots = boots,
	};
	int r = open_template(supervisor, &template, err);

	if (r < 0)
		return r;
	runtime_use_cri(supervisor->slot.plan->cri);
	facts.snapshot_runtime = template.runtime ?: supervisor->machine.template.runtime;
	r = tree_decide(&facts, &decision, err);
	if (request->explain) {
		explain(supervisor, &decision, r < 0 ? err->message : "");
		return -ECANCELED;
	}
	if (r < 0)
		return r;
	supervisor->plugin = inquiry.plugin;
	supervisor->info.runtime = (char *)supervisor->plugin->name;
	for (size_t i = 0; i < decision.notices.count; i++)
		supervisor_notice(supervisor, "%s", decision.notices.items[i]);
	return 0;
}
