/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/tenant/select.h"
#include "tests/fuzz/kube_invariants.h"
#include "tests/unit/configuration.h"
#include "tests/unit/policy/sample.h"

static int describe(const json_t *pod, const char *uid, const char *node)
{
	_cleanup_message_ Corpoclaw__PodFacts *facts = new_facts();
	const char *class_name;

	return kube_pod_describe(pod, uid, node, facts, &class_name, NULL);
}

Test(kube, a_pod_is_known_by_its_uid_and_node)
{
	json_auto_t *pod = json_loads(SAMPLE_POD, 0, NULL);
	json_t *annotations = (json_t *)field_of(pod, "metadata", "annotations");

	cr_expect_eq(describe(pod, "u", "n"), 0);
	cr_expect_eq(describe(pod, "static", "n"), -ESTALE);
	cr_expect_eq(describe(pod, "u", "other"), -ESTALE);
	cr_expect_eq(describe(pod, "", "n"), -EINVAL);
	json_object_set_new(annotations, "kubernetes.io/config.mirror", json_string("static"));
	cr_expect_eq(describe(pod, "static", "n"), 0);
}

Test(kube, a_rollout_is_over_when_each_node_has_a_ready_pod_of_this_generation)
{
	json_auto_t *set = json_loads(SAMPLE_POD, 0, NULL);
	json_t *status = json_object_get(set, "status");

	cr_expect_eq(kube_daemon_set_nodes_left(set), 2);
	json_object_set_new(status, "updatedNumberScheduled", json_integer(3));
	cr_expect_eq(kube_daemon_set_nodes_left(set), 0);
	json_object_set_new(status, "observedGeneration", json_integer(1));
	cr_expect_eq(kube_daemon_set_nodes_left(set), 3);
}

/* Walks down at random, and puts a value of any type there. */
static void damage(json_t *parent, uint64_t *seed)
{
	static const char *const values[] = { "null",    "true", "-1",     "65536",     "1.5",
		                              "\"../\"", "[]",   "[null]", "{\"a\":1}", "{}" };
	json_t *value = json_loads(SAMPLE_PICK(seed, values), JSON_DECODE_ANY, NULL);

	for (;;) {
		size_t index =
			sample_random(seed, json_object_size(parent) + json_array_size(parent));
		void *entry = json_object_iter(parent);
		json_t *child;

		for (size_t i = 0; entry && i < index; i++)
			entry = json_object_iter_next(parent, entry);
		child = entry ? json_object_iter_value(entry) : json_array_get(parent, index);
		if ((json_object_size(child) || json_array_size(child)) && sample_random(seed, 4)) {
			parent = child;
			continue;
		}
		cr_assert_eq(entry ? json_object_iter_set_new(parent, entry, value)
		                   : json_array_set_new(parent, index, value),
		             0);
		return;
	}
}

Test(kube, a_damaged_pod_is_refused_or_read_faithfully)
{
	unsigned int accepted = 0;
	uint64_t seed = 1;

	for (int round = 0; round < 500; round++) {
		json_auto_t *pod = json_loads(SAMPLE_POD, 0, NULL);
		_cleanup_free_ char *text = NULL;
		const char *broken;
		bool taken;

		for (int i = 0; i <= round % 3; i++)
			damage(pod, &seed);
		text = json_dumps(pod, 0);
		broken = kube_broken_invariant(text, strlen(text), &taken);
		cr_assert_null(broken, "%s: %s", broken, text);
		accepted += taken;
	}
	cr_expect(accepted > 25 && accepted < 475, "%u", accepted);
}

#define CLUSTER(more)                                                    \
	V1 "pods:\n  rules: [{tenant_from_label: t, policy: offline}]\n" \
	   "  kubernetes: {server: 'HTTPS://a:1/', ca_file: /c, token_file: /t, " more "}\n"

Test(kube, cached_labels_can_let_a_pod_be_but_not_govern_it)
{
	_cleanup_(config_free) struct config config = {};
	Corpoclaw__Label label = { .key = "t", .value = "acme" }, *labels = &label;
	Corpoclaw__PodFacts pod = CORPOCLAW__POD_FACTS__INIT;
	struct selection selection;
	struct error err;

	cr_assert_eq(CONFIGURE(&config, &err, "%s", CLUSTER("node: n")), 0, "%s", err.message);
	cr_expect_str_eq(config.pods.kubernetes.server, "HTTPS://a:1");
	pod.pod_namespace = "kube-system";
	cr_expect_eq(tenant_select(&config, &pod, &selection), SELECTION_NOT_GOVERNED);
	pod.pod_namespace = "other";
	cr_expect_eq(tenant_select(&config, &pod, &selection), SELECTION_REFUSED);
	pod.namespace_known = true;
	cr_expect_eq(tenant_select(&config, &pod, &selection), SELECTION_NOT_GOVERNED);
	pod.namespace_labels = &labels;
	pod.n_namespace_labels = 1;
	cr_expect_eq(tenant_select(&config, &pod, &selection), SELECTION_REFUSED);
	pod.from_cluster = true;
	cr_expect_eq(tenant_select(&config, &pod, &selection), SELECTION_GOVERNED);
}

Test(kube, bad_settings_are_refused_with_their_place)
{
	static const char *const cases[][2] = {
		{ CLUSTER("timeout: 1s"), "needs 'server'" },
		{ CLUSTER("node: ../a"), "not a Kubernetes name" },
		{ CLUSTER("node: n, timeout: 2m"), "within a minute" },
		{ CLUSTER("node: n, exempt_namespaces: ['*']"), "not a Kubernetes name" },
		{ V1 "pods:\n\n  kubernetes: {server: 'http://a', ca_file: /c, token_file: /t, "
		     "node: n}",
		  "https://HOST:PORT" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_(config_free) struct config config = {};
		struct error err = {};

		cr_expect_lt(CONFIGURE(&config, &err, "%s", cases[i][0]), 0);
		cr_expect(strstr(err.message, "a.yaml:4:") && strstr(err.message, cases[i][1]),
		          "%s", err.message);
	}
}
