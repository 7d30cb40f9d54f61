/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/choice/tree.h"

#include <criterion/criterion.h>

#include "base/macro.h"
#include "plugins/plugin.h"

enum {
	RUNC,
	GVISOR,
	QEMU,
	FIRECRACKER,
	CLOUD_HYPERVISOR,
	RUNTIMES,
};
#define NONE RUNTIMES

enum health {
	WORKS,
	MISSING,
	HANGS,
	UNTRIED,
	HEALTHS
};

static const struct {
	const char *name;
	uint32_t flags;
} runtimes[] = {
	[RUNC] = { "runc", CORPOCLAW_SHARES_HOST_KERNEL },
	[GVISOR] = { "gvisor", CORPOCLAW_CAN_PROXY_NVIDIA },
	[QEMU] = { "qemu", CORPOCLAW_IS_MACHINE | CORPOCLAW_CAN_EMULATE | CORPOCLAW_CAN_PASS_PCI },
	[FIRECRACKER] = { "firecracker", CORPOCLAW_IS_MACHINE },
	[CLOUD_HYPERVISOR] = { "cloud-hypervisor", CORPOCLAW_IS_MACHINE },
};

struct world {
	struct policy policy;
	struct tree_facts facts;
	enum health health[RUNTIMES];
	unsigned int booted; /* bit N: it was asked whether that one boots */
	struct error refusal;
	size_t notices;
};

static int number_of(const char *name)
{
	int number = 0;

	while (number < RUNTIMES && strcmp(runtimes[number].name, name) != 0)
		number++;
	return number;
}

static int probe(void *context, const char *name, uint32_t *flags, struct error *detail)
{
	const struct world *world = context;
	int number = number_of(name);

	if (number == NONE)
		abort();
	*flags = runtimes[number].flags;
	strcpy(detail->message, "as probed"); /* NOLINT: it fits */
	return world->health[number] == MISSING ? -ENOENT : 0;
}

static int boots(void *context, const char *name, _unused_ struct error *detail)
{
	static const int results[HEALTHS] = { [HANGS] = -ENODEV, [UNTRIED] = -EAGAIN };
	struct world *world = context;

	world->booted |= 1U << number_of(name);
	return results[world->health[number_of(name)]];
}

static int decide(struct world *world)
{
	static struct tree_decision decision;
	struct tree_facts *facts = &world->facts;
	int r;

	facts->runtime = facts->runtime ?: "";
	facts->accel = facts->accel ?: "";
	facts->template = facts->template ?: "";
	facts->policy = &world->policy;
	facts->context = world;
	facts->probe = probe;
	facts->boots = boots;
	world->policy.privileged_place.file = "p.yaml";
	decision.count = 0;
	decision.chosen = NULL;
	r = tree_decide(facts, &decision, &world->refusal);
	if ((r < 0) != !decision.chosen || !decision.branches.count)
		abort();
	world->notices = decision.notices.count;
	tree_decision_free(&decision);
	return r < 0 ? NONE : number_of(decision.chosen->name);
}

#define DECIDE(...) decide(&(struct world){ __VA_ARGS__ })
#define NO_KVM .facts.without_kvm = "no KVM"

Test(choice_tree, follows_the_design)
{
	cr_assert_eq(DECIDE(), CLOUD_HYPERVISOR);
	cr_assert_eq(DECIDE(.policy.trust = TRUST_INTERNAL), CLOUD_HYPERVISOR);
	cr_assert_eq(DECIDE(.policy.trust = TRUST_AGENT), CLOUD_HYPERVISOR);
	cr_assert_eq(DECIDE(.policy.trust = TRUST_UNTRUSTED), FIRECRACKER);
	cr_assert_eq(DECIDE(NO_KVM, .policy.trust = TRUST_UNTRUSTED), GVISOR);
	cr_assert_eq(DECIDE(.facts.gpu = true, .facts.bare_metal = true), QEMU);
	cr_assert_eq(DECIDE(.facts.gpu = true), GVISOR);
}

Test(choice_tree, takes_the_next_boundary_that_the_policy_permits)
{
	cr_assert_eq(DECIDE(.health[CLOUD_HYPERVISOR] = HANGS), FIRECRACKER);
	cr_assert_eq(DECIDE(.health[FIRECRACKER] = MISSING, .policy.trust = TRUST_UNTRUSTED),
	             CLOUD_HYPERVISOR);
	cr_assert_eq(DECIDE(.health = { [FIRECRACKER] = HANGS, [CLOUD_HYPERVISOR] = MISSING }),
	             GVISOR);
	cr_assert_eq(DECIDE(.health = { [FIRECRACKER] = HANGS, [CLOUD_HYPERVISOR] = MISSING },
	                    .policy.privileged = true),
	             QEMU);
	cr_assert_eq(DECIDE(.policy.requirements = REQUIRE_LANDLOCK), NONE);
	cr_assert_eq(DECIDE(NO_KVM, .policy.allowed_programs.count = 1), NONE);
}

Test(choice_tree, heeds_the_request)
{
	struct world ignored = { .facts = { .runtime = "runc", .accel = "tcg" } };
	struct world unaided = { NO_KVM, .facts.runtime = "qemu" };

	cr_assert_eq(DECIDE(NO_KVM, .facts.accel = "tcg"), QEMU);
	cr_assert_eq(DECIDE(.health[QEMU] = MISSING, .facts.accel = "tcg"), GVISOR);
	cr_assert_eq(DECIDE(.facts = { .template = "t", .snapshot_runtime = "qemu" }), QEMU);
	cr_assert_eq(DECIDE(.facts = { .template = "t",
	                               .snapshot_runtime = "qemu",
	                               .cold = true,
	                               .runtime = "firecracker" }),
	             FIRECRACKER);
	cr_assert_eq(decide(&ignored), RUNC);
	cr_assert_eq(ignored.notices, 1);
	cr_assert_eq(decide(&unaided), NONE);
	cr_assert(strstr(unaided.refusal.message, "--accel tcg"));
}

/* The rules again, as a test of one runtime with no order in it. */
static bool is_permitted(const struct world *world, int runtime)
{
	const struct tree_facts *facts = &world->facts;
	const struct policy *policy = &world->policy;
	bool named = *facts->runtime, fixed = named || facts->snapshot_runtime;
	bool tcg = !strcmp(facts->accel, "tcg");

	if (world->health[runtime] == MISSING || (named && runtime != number_of(facts->runtime)) ||
	    (facts->snapshot_runtime && !(named && facts->cold) &&
	     runtime != number_of(facts->snapshot_runtime)))
		return false;
	if (runtime < QEMU && (policy->privileged || *facts->template || facts->cold))
		return false;
	if (facts->gpu &&
	    ((runtime != QEMU && runtime != GVISOR) || (facts->snapshot_runtime && !facts->cold)))
		return false;
	if (runtime == RUNC)
		return named && policy->trust < TRUST_AGENT;
	if (runtime == GVISOR)
		return !policy->allowed_programs.count && (named || !policy->requirements);
	if (tcg)
		return runtime == QEMU;
	if (facts->without_kvm || fixed)
		return !facts->without_kvm;
	return world->health[runtime] != HANGS &&
	       (!facts->gpu || (runtime == QEMU && facts->bare_metal));
}

static unsigned int draw(unsigned int *number, unsigned int choices)
{
	unsigned int choice = *number % choices;

	*number /= choices;
	return choice;
}

/* False past the last. */
static bool make_world(unsigned int number, struct world *world)
{
	static const char *const accels[] = { "", "kvm", "tcg" };
	struct tree_facts *facts = &world->facts;
	unsigned int named = draw(&number, RUNTIMES + 1), template = draw(&number, 4);
	unsigned int need = draw(&number, 4), gpu = draw(&number, 3);

	world->booted = 0;
	world->policy.trust = TRUST_INTERNAL + draw(&number, 3);
	world->policy.privileged = need == 1;
	world->policy.allowed_programs.count = need == 2;
	world->policy.requirements = need == 3 ? REQUIRE_BPF_LSM : 0;
	facts->gpu = gpu;
	facts->bare_metal = gpu == 2;
	facts->runtime = named == NONE ? "" : runtimes[named].name;
	facts->accel = accels[draw(&number, ARRAY_SIZE(accels))];
	facts->template = template ? "t" : "";
	facts->snapshot_runtime = template >= 2 ? "firecracker" : NULL;
	facts->cold = template == 3;
	facts->without_kvm = draw(&number, 2) ? "no KVM" : NULL;
	/* UNTRIED differs from WORKS only in its word. */
	world->health[GVISOR] = draw(&number, 2);
	for (int vmm = QEMU; vmm < RUNTIMES; vmm++)
		world->health[vmm] = draw(&number, UNTRIED);
	return !number;
}

Test(choice_tree, in_every_world_picks_what_is_permitted_and_refuses_only_if_nothing_is)
{
	static struct world world;
	unsigned int count = 0;

	for (; make_world(count, &world); count++) {
		int chosen = decide(&world);
		bool any = false, sound;

		for (int runtime = 0; runtime < RUNTIMES; runtime++)
			any |= is_permitted(&world, runtime);
		sound = chosen == NONE ? !any : is_permitted(&world, chosen);
		/* A probe costs a boot: none without KVM, or for a runtime that was asked for. */
		sound &= !world.booted || (!world.facts.without_kvm && !*world.facts.runtime);
		if (!sound) /* Criterion reports each assertion, and would take minutes */
			cr_assert_fail("world %u gives %d", count, chosen);
	}
	cr_assert_eq(count, 6 * 4 * 4 * 3 * 3 * 3 * 2 * 2 * 27);
}

Test(choice_tree, stops_at_the_first_that_will_do_unless_it_is_to_explain)
{
	struct world brief = {}, thorough = { .facts.thorough = true };

	thorough.health[CLOUD_HYPERVISOR] = UNTRIED;
	cr_assert_eq(decide(&brief), CLOUD_HYPERVISOR);
	cr_assert_eq(brief.booted, 1U << CLOUD_HYPERVISOR);
	cr_assert_eq(brief.notices, 0);
	cr_assert_eq(decide(&thorough), CLOUD_HYPERVISOR);
	cr_assert_eq(thorough.booted, 1U << CLOUD_HYPERVISOR | 1U << FIRECRACKER | 1U << QEMU);
}
