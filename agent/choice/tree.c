/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/choice/tree.h"

#include "agent/sandbox/runtime.h"
#include "base/alloc.h"
#include "base/buffer.h"
#include "policy-compiler/intersect.h"

#define FLAGS_UNKNOWN UINT32_MAX
#define VMM_NAMES "qemu, firecracker or cloud-hypervisor"

/* Where the tree ends: the runtimes to try, best first. */
struct leaf {
	const char *names[TREE_CANDIDATES_MAX];
	bool fixed; /* by name or by a snapshot, and so taken without a probe */
};

static bool is_named(const struct tree_facts *facts)
{
	return *facts->runtime && strcmp(facts->runtime, RUNTIME_AUTO) != 0;
}

static bool wants_tcg(const struct tree_facts *facts)
{
	return !strcmp(facts->accel, "tcg");
}

#define take_branch(decision, ...) strings_add(&(decision)->branches, xasprintf(__VA_ARGS__))

static struct leaf branch_on_trust(const struct tree_facts *facts, struct tree_decision *decision)
{
	bool untrusted = facts->policy->trust == TRUST_UNTRUSTED;
	const char *best = untrusted ? "firecracker" : "cloud-hypervisor";

	take_branch(decision, "the code is %s `trust: untrusted`, so %s comes first",
	            untrusted ? "marked" : "not marked", best);
	if (facts->without_kvm)
		take_branch(decision, "KVM is not usable, so no microVM counts");
	else
		take_branch(decision, "KVM opens, so a VMM counts once it has booted a guest here");
	/* QEMU is last: it shows a guest the most code. */
	return (struct leaf){
		{ best, untrusted ? "cloud-hypervisor" : "firecracker", "gvisor", "qemu" }, false
	};
}

static struct leaf walk(const struct tree_facts *facts, struct tree_decision *decision)
{
	if (is_named(facts)) {
		take_branch(decision, "--runtime names %s", facts->runtime);
		return (struct leaf){ { facts->runtime }, true };
	}
	if (facts->policy->confidential) {
		take_branch(decision, "the policy says `confidential`, which only qemu can hold");
		return (struct leaf){ { "qemu" }, true };
	}
	if (facts->snapshot_runtime) {
		take_branch(decision, "the template's snapshot is %s's", facts->snapshot_runtime);
		return (struct leaf){ { facts->snapshot_runtime }, true };
	}
	if (wants_tcg(facts)) {
		take_branch(decision, "--accel tcg asks for emulation, which qemu does");
		return (struct leaf){ { "qemu", "gvisor" }, false };
	}
	if (facts->gpu) {
		take_branch(decision, "a GPU is wanted, and this host is %s",
		            facts->bare_metal ? "bare metal" : "a virtual machine");
		return facts->bare_metal ? (struct leaf){ { "qemu", "gvisor" }, false }
		                         : (struct leaf){ { "gvisor" }, false };
	}
	take_branch(decision, "no GPU is wanted");
	return branch_on_trust(facts, decision);
}

static const char *no_machine(uint32_t flags)
{
	return flags & CORPOCLAW_IS_HOSTED_MACHINE ? "none of CorpoClaw's own" : "none";
}

static int check_policy(const struct tree_facts *facts, const char *name, uint32_t flags,
                        struct error *err)
{
	bool machine = flags & CORPOCLAW_IS_MACHINE, shared = flags & CORPOCLAW_SHARES_HOST_KERNEL;
	const struct policy *policy = facts->policy;
	const struct policy_place *place = &policy->privileged_place;
	uint32_t lacks = shared ? 0 : policy->requirements & ~(machine ? REQUIRE_BPF_LSM : 0);

	if (policy->confidential && !(flags & CORPOCLAW_CAN_PROTECT))
		return error_set(
			err, EOPNOTSUPP,
			"the policy says `confidential`, and %s cannot keep a sandbox from its "
			"host; use --runtime qemu",
			name);
	if (shared && policy->trust >= TRUST_AGENT)
		return error_set(err, EPERM,
		                 "%s says `trust: %s`, and %s shares the host's kernel; use "
		                 "--runtime gvisor",
		                 policy_source_of_trust(policy),
		                 policy->trust == TRUST_AGENT ? "agent" : "untrusted", name);
	if (policy->privileged && !machine)
		return error_set(err, EOPNOTSUPP,
		                 "%s:%u:%u: kernel.privileged needs a microVM, and %s is %s; use "
		                 "--runtime " VMM_NAMES,
		                 place->file, place->line, place->column, name, no_machine(flags));
	if (policy->allowed_programs.count && !machine && !shared)
		return error_set(
			err, EOPNOTSUPP,
			"exec.allow cannot be held on %s, whose programs the host does not "
			"start; use exec.deny, or an --image with only those programs",
			name);
	/* The last word on `require` is said at the start. This only spares `auto` a sure refusal.
	 */
	if (lacks && !is_named(facts))
		return error_set(err, EOPNOTSUPP, "the policy requires %s, which %s does not have",
		                 lacks & REQUIRE_BPF_LSM ? "bpf-lsm" : "landlock", name);
	return 0;
}

static int check_request(const struct tree_facts *facts, const char *name, uint32_t flags,
                         struct error *err)
{
	bool machine = flags & CORPOCLAW_IS_MACHINE;

	if (!machine && (*facts->template || facts->cold))
		return error_set(
			err, EINVAL, "%s is for a microVM, and %s is %s; use --runtime " VMM_NAMES,
			*facts->template ? "--template" : "--cold", name, no_machine(flags));
	if (machine && wants_tcg(facts) && !(flags & CORPOCLAW_CAN_EMULATE))
		return error_set(err, EINVAL,
		                 "%s needs KVM and cannot take --accel tcg; use --runtime qemu",
		                 name);
	if (facts->snapshot_runtime && !facts->cold && strcmp(facts->snapshot_runtime, name) != 0)
		return error_set(
			err, EINVAL,
			"the snapshot of the template %s is %s's; leave out --runtime, or add "
			"--cold",
			facts->template, facts->snapshot_runtime);
	return 0;
}

static int check_gpu(const struct tree_facts *facts, const char *name, uint32_t flags,
                     struct error *err)
{
	if (!facts->gpu)
		return 0;
	if (!(flags & (CORPOCLAW_CAN_PASS_PCI | CORPOCLAW_CAN_PROXY_NVIDIA)))
		return error_set(err, EOPNOTSUPP,
		                 "the policy asks for a GPU, and %s %s; use --runtime qemu on bare "
		                 "metal, or else --runtime gvisor",
		                 name,
		                 strcmp(name, "firecracker") ? "cannot be given one by CorpoClaw"
		                                             : "passes no device through");
	if (facts->snapshot_runtime && !facts->cold)
		return error_set(
			err, EOPNOTSUPP,
			"the policy asks for a GPU, and a machine from a snapshot or a pool "
			"cannot take one; add --cold");
	return 0;
}

static enum candidate_state examine(const struct tree_facts *facts, const char *name, bool fixed,
                                    uint32_t *flags, struct error *detail)
{
	bool needs_proof = !fixed && !wants_tcg(facts) && strcmp(name, "gvisor") != 0;
	int r;

	/* Most hosts without KVM take this path on every run, and so load no plugin in vain. */
	if (needs_proof && facts->without_kvm) {
		error_format(detail, 0, "%s", facts->without_kvm);
		return CANDIDATE_UNAVAILABLE;
	}
	r = facts->probe(facts->context, name, flags, detail);
	if (*flags != FLAGS_UNKNOWN && (check_gpu(facts, name, *flags, detail) < 0 ||
	                                check_policy(facts, name, *flags, detail) < 0 ||
	                                check_request(facts, name, *flags, detail) < 0))
		return CANDIDATE_UNFIT;
	/* For a confidential guest the plugin names all that is missing, and TCG is no way out. */
	if (!r && (*flags & CORPOCLAW_IS_MACHINE) && !wants_tcg(facts) && facts->without_kvm &&
	    !facts->policy->confidential)
		r = error_set(
			detail, ENODEV, "%s needs KVM (%s); `corpoclaw doctor` says what to do%s",
			name, facts->without_kvm,
			*flags & CORPOCLAW_CAN_EMULATE ? ", and --accel tcg emulates it" : "");
	if (!r && needs_proof) {
		r = facts->boots(facts->context, name, detail);
		if (r == -EAGAIN)
			return CANDIDATE_UNTRIED;
	}
	return r < 0 ? CANDIDATE_UNAVAILABLE : CANDIDATE_AVAILABLE;
}

static void choose(const struct tree_facts *facts, const struct candidate *candidate,
                   uint32_t flags, struct tree_decision *decision)
{
	const struct candidate *best = &decision->candidates[0];

	decision->chosen = candidate;
	if (candidate != best)
		strings_add(&decision->notices, xasprintf("running on %s, as %s is not available",
		                                          candidate->name, best->name));
	if (*facts->accel && !(flags & CORPOCLAW_IS_MACHINE))
		strings_add(&decision->notices,
		            xasprintf("--accel has no effect on %s, which %s", candidate->name,
		                      flags & CORPOCLAW_IS_HOSTED_MACHINE
		                              ? "has its own configuration"
		                              : "is no virtual machine"));
}

static int refuse(const struct tree_decision *decision, bool fixed, struct error *err)
{
	_cleanup_buffer_ struct buffer reasons = {};

	if (fixed)
		return error_set(err, ENODEV, "%s", decision->candidates[0].detail.message);
	for (size_t i = 0; i < decision->count; i++)
		buffer_printf(&reasons, "\n  %s: %s", decision->candidates[i].name,
		              decision->candidates[i].detail.message);
	return error_set(err, ENODEV,
	                 "--runtime auto found no runtime for this run, and never picks runc or "
	                 "emulation by itself%s",
	                 reasons.data);
}

int tree_decide(const struct tree_facts *facts, struct tree_decision *out, struct error *err)
{
	const struct leaf leaf = walk(facts, out);

	while (out->count < ARRAY_SIZE(leaf.names) && leaf.names[out->count] &&
	       (!out->chosen || facts->thorough)) {
		struct candidate *candidate = &out->candidates[out->count];
		uint32_t flags = FLAGS_UNKNOWN;

		candidate->name = leaf.names[out->count++];
		candidate->state =
			examine(facts, candidate->name, leaf.fixed, &flags, &candidate->detail);
		if (!out->chosen && candidate->state <= CANDIDATE_UNTRIED)
			choose(facts, candidate, flags, out);
	}
	return out->chosen ? 0 : refuse(out, leaf.fixed, err);
}

void tree_decision_free(struct tree_decision *decision)
{
	strings_free(&decision->branches);
	strings_free(&decision->notices);
}
