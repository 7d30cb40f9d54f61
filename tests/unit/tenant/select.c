/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/tenant/select.h"

#include "agent/tenant/rights.h"
#include "agent/tenant/vcluster.h"
#include "base/alloc.h"
#include "policy-compiler/arena.h"
#include "tests/unit/configuration.h"
#include "tests/unit/policy/sample.h"

#define LONG_NAME "a-deployment-with-a-rather-long-name-5d8c7b9f64-x2x9k"

static const char configuration[] =
	"version: 1\n"
	"ceiling: offline\n"
	"tenants: [{name: pay, policy: offline}, {name: lab, policy: offline}]\n"
	"pods:\n"
	" rules:\n"
	"  - {namespaces: [system], governed: false}\n"
	"  - {namespaces: [pay], runtime_classes: [kata-clh], pod_labels: {job: build}, tenant: "
	"pay, policy: claude-code}\n"
	"  - {namespaces: [pay], runtime_classes: [runsc], tenant: lab}\n"
	"  - {namespaces: [pay], runtime_classes: [kata-clh], tenant: pay}\n"
	"  - {vcluster: {name: team, host_namespace: vc, namespace: agents}, tenant: pay}\n"
	"  - {vcluster: {name: team, host_namespace: vc, namespace: kube-system}, governed: "
	"false}\n"
	"  - {namespaces: [vc], governed: false}\n"
	"  - {vcluster: {name: solo, host_namespace: vc2}, tenant: lab}\n"
	"  - {namespace_labels: {tier: lab}, tenant: lab}\n"
	"  - {tenant_from_label: team}\n";

/* Lists are "key=value,key=value". */
struct pod {
	const char *namespace, *name, *class, *labels, *annotations, *namespace_labels;
	bool unknown;
};

static struct config config;
static struct arena arena;

static void set_up(void)
{
	struct error err;

	cr_assert_eq(CONFIGURE(&config, &err, "%s", configuration), 0, "%s", err.message);
}

static void tear_down(void)
{
	config_free(&config);
	arena_free(&arena);
}

TestSuite(tenant_select, .init = set_up, .fini = tear_down);

static Corpoclaw__Label **make_labels(const char *list, size_t *count)
{
	Corpoclaw__Label **labels = arena_alloc(&arena, 8 * sizeof(*labels));

	for (char *rest = list ? arena_string(&arena, list) : NULL, *item;
	     (item = strsep(&rest, ","));) {
		Corpoclaw__Label *label = labels[(*count)++] = arena_alloc(&arena, sizeof(*label));

		corpoclaw__label__init(label);
		label->key = strsep(&item, "=");
		label->value = item;
	}
	return labels;
}

static Corpoclaw__PodFacts facts_of(struct pod pod)
{
	Corpoclaw__PodFacts facts = CORPOCLAW__POD_FACTS__INIT;

	facts.pod_namespace = (char *)pod.namespace;
	facts.name = (char *)(pod.name ?: "p");
	facts.runtime_class = (char *)(pod.class ?: "");
	facts.from_cluster = facts.namespace_known = !pod.unknown;
	facts.labels = make_labels(pod.labels, &facts.n_labels);
	facts.annotations = make_labels(pod.annotations, &facts.n_annotations);
	facts.namespace_labels = make_labels(pod.namespace_labels, &facts.n_namespace_labels);
	return facts;
}

/* The tenant, "-" if not governed, "?" for want of the cluster's facts, "!" if refused. */
static const char *outcome_of(struct pod pod)
{
	Corpoclaw__PodFacts facts = facts_of(pod);
	struct selection selection;

	if (tenant_select(&config, &facts, &selection) == SELECTION_GOVERNED)
		return selection.tenant;
	if (selection.outcome == SELECTION_NOT_GOVERNED)
		return "-";
	cr_assert_neq(*selection.reason.message, '\0');
	return tenant_needs_cluster(&config, &facts) ? "?" : "!";
}

#define EXPECT(expected, ...) \
	cr_expect_str_eq(outcome_of((struct pod){ .namespace = __VA_ARGS__ }), expected)
#define MARKS(cluster, space, pod)                                                             \
	.labels = "vcluster.loft.sh/managed-by=" cluster ",vcluster.loft.sh/namespace=" space, \
	.annotations =                                                                         \
		"vcluster.loft.sh/object-namespace=" space ",vcluster.loft.sh/object-name=" pod

Test(tenant_select, by_namespace_and_its_labels)
{
	EXPECT("-", "system", .namespace_labels = "team=pay");
	EXPECT("-", "system", .unknown = true);
	EXPECT("-", "web");
	EXPECT("?", "web", .unknown = true);
	EXPECT("lab", "web", .namespace_labels = "tier=lab,team=pay");
	EXPECT("pay", "web", .namespace_labels = "team=pay");
	EXPECT("!", "web", .namespace_labels = "team=strangers");
	EXPECT("!", "web", .namespace_labels = "team=");
	EXPECT("-", "web", .labels = "team=pay", .annotations = "team=pay");
}

Test(tenant_select, a_pod_picks_only_among_its_tenants_rules)
{
	EXPECT("pay", "pay", .class = "kata-clh");
	EXPECT("pay", "pay", .class = "kata-clh", .labels = "job=build");
	EXPECT("?", "pay", .class = "kata-clh", .unknown = true);
	EXPECT("!", "pay", .class = "runsc");
	EXPECT("!", "pay");
}

Test(tenant_select, nothing_that_a_pod_says_moves_it)
{
	static const char *const words[] = {
		NULL,
		"team=lab",
		"tier=lab",
		"job=build",
		"vcluster.loft.sh/managed-by=team,vcluster.loft.sh/namespace=kube-system",
		"vcluster.loft.sh/object-namespace=kube-system,vcluster.loft.sh/object-name=p"
	};
	static const char *const classes[] = { NULL, "runsc", "kata-clh", "default" };
	static const char *const names[] = { "p", "p-x-kube-system-x-team", "system" };
	uint64_t seed = 1;

	for (size_t i = 0; i < 1000; i++) {
		bool listed = sample_random(&seed, 2);
		const char *outcome = outcome_of(
			(struct pod){ listed ? "pay" : "web", SAMPLE_PICK(&seed, names),
		                      SAMPLE_PICK(&seed, classes), SAMPLE_PICK(&seed, words),
		                      SAMPLE_PICK(&seed, words), "team=pay", false });

		if (strcmp(outcome, "pay") != 0)
			cr_assert_str_eq(outcome, "!");
	}
}

Test(tenant_select, virtual_clusters)
{
	EXPECT("pay", "vc", "web-x-agents-x-team", MARKS("team", "agents", "web"));
	EXPECT("pay", "vc", "a-deployment-with-a-rather-long-name-5d8c7b9f64-x2x9-2c0bd5cb09",
	       MARKS("team", "agents", LONG_NAME));
	EXPECT("-", "vc", "dns-x-kube-system-x-team", MARKS("team", "kube-system", "dns"));
	EXPECT("-", "vc", "team-0");
	EXPECT("?", "vc", "team-0", .unknown = true);
	/* A virtual namespace that no rule has does not share the control plane's exemption. */
	EXPECT("!", "vc", "web-x-fresh-x-team", MARKS("team", "fresh", "web"));
	EXPECT("!", "vc", "web-x-a-x-kube-system-x-team", MARKS("team", "a-x-kube-system", "web"));
	EXPECT("!", "vc", "web-x-agents-x-team", MARKS("team", "kube-system", "web"));
	EXPECT("!", "vc", "web-x-agents-x-team", .labels = "vcluster.loft.sh/managed-by=team");
	EXPECT("pay", "vc", "web-x-agents-x-team",
	       MARKS("team", "agents", "web") ",vcluster.loft.sh/namespace=kube-system");
	EXPECT("-", "web", "web-x-agents-x-team", MARKS("team", "agents", "web"));
	EXPECT("lab", "vc2", "web-x-any-x-solo", MARKS("solo", "any", "web"));
	EXPECT("!", "vc2", "unmarked");
}

Test(tenant_select, a_long_name_loses_a_dot_before_its_hash)
{
	_cleanup_free_ char *name = vcluster_host_name(
		"nnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnn.example", "agents", "team");

	cr_assert_str_eq(name, "nnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnnn-d5a431681f");
}

Test(tenant_select, a_grant_is_bounded_by_all_the_rest)
{
	Corpoclaw__PodFacts facts =
		facts_of((struct pod){ "pay", .class = "kata-clh", .labels = "job=build",
	                               .annotations = GRANT_ANNOTATION "=version: 1" });
	_cleanup_(rights_free) struct rights granted = {}, plain = {};
	struct selection selection;

	for (size_t i = 0; i < config.tenancy.reference_count; i++) {
		struct policy_reference *reference = config.tenancy.references[i];

		reference->input = xcalloc(1, sizeof(*reference->input));
		corpoclaw__policy_input__init(reference->input);
		reference->input->path = xstrdup(reference->text);
	}
	tenant_select(&config, &facts, &selection);
	cr_assert_eq(rights_of_pod(&config, NULL, &selection, &facts, &granted, NULL), 0);
	cr_assert_str_eq(granted.policy->path, GRANT_ANNOTATION);
	cr_assert_eq(granted.bound_count, 3);
	cr_assert_str_eq(granted.bounds[0]->policy->path, "claude-code");
	cr_assert_str_eq(granted.bounds[1]->role, "the policy of tenant 'pay'");
	cr_assert_str_eq(granted.bounds[2]->role, "the ceiling");
	facts.n_annotations = 0;
	cr_assert_eq(rights_of_pod(&config, NULL, &selection, &facts, &plain, NULL), 0);
	cr_assert_str_eq(plain.policy->path, "claude-code");
	cr_assert_eq(plain.bound_count, 2);
}

Test(tenant_select, rules_that_a_pod_could_slip_are_refused)
{
	static const char *const cases[][2] = {
		{ "pods: {rules: {pod_labels: {a: b}, tenant: t, policy: p}}",
		  "says where it holds" },
		{ "pods: {rules: {runtime_classes: kata, tenant: t, policy: p}}",
		  "says where it holds" },
		{ "pods: {rules: {namespaces: a, pod_labels: {a: b}, governed: false}}",
		  "this way out" },
		{ "pods: {rules: {vcluster: {name: a}, tenant: t, policy: p}}",
		  "'host_namespace'" },
		{ "pods: {rules: {namespaces: [], tenant: t, policy: p}}", "is empty" },
		{ "pods: {rules: {namespaces: a-*, tenant: t, policy: p}}", "no wildcards" },
		{ "pods: {rules: {namespaces: Agents, tenant: t, policy: p}}", "lower-case" },
		{ "pods: {rules: {namespaces: a, tenant: t}}", "has no policy" },
		{ "pods: {rules: {namespaces: a}}", "just one of" },
		{ "pods: {rules: {tenant_from_label: a=b}}", "no label's key" },
		{ "ceiling: ceiling.yaml", "an absolute path" },
		{ "tenants: [{name: a}, {name: a}]", "listed twice" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_(config_free) struct config other = {};
		struct error err = {};

		cr_expect_eq(CONFIGURE(&other, &err, V1 "%s\n", cases[i][0]), -EINVAL, "%s",
		             cases[i][0]);
		cr_expect(strstr(err.message, "a.yaml:2:") && strstr(err.message, cases[i][1]),
		          "%s", err.message);
	}
}
