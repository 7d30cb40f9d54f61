/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/dns/names.h"
#include "schemas/address_text.h"
#include "tests/unit/configuration.h"
#include "tests/unit/policy/sample.h"

#define POLICY                                                                \
	V1 "egress: {allow: [{name: a.example}, {name: db.shop.svc}, {name: " \
	   "api.shop.svc.cluster.local}]}\n"

/* What upstream is asked, or what becomes of the query without it. */
static void expect_fate(const char *domain, const char *name, const char *wanted)
{
	_cleanup_(policy_freep) struct policy *policy = sample_compile(POLICY);
	_cleanup_(dns_names_free) struct names names = { .policy = policy,
		                                         .cluster_domain = domain };
	struct dns_query query = { .type = ns_t_a, .class = ns_c_in };
	_cleanup_free_ char *asked = NULL;
	struct dns_lookup lookup;

	snprintf(query.name, sizeof(query.name), "%s", name);
	if (!names_answer(&names, &query, &lookup))
		asked = names_upstream_form(&names, lookup.name);
	cr_expect_str_eq(asked
	                         ?: lookup.result == DNS_SINKHOLE ? "sinkhole"
	                                                          : "nxdomain",
	                 wanted, "%s", name);
}

Test(dns_cluster, a_search_list_leads_to_listed_names_and_carries_nothing_out)
{
	const char *usual = "cluster.local";

	expect_fate(usual, "a.example.shop.svc.cluster.local", "nxdomain");
	expect_fate(usual, "a.example.cluster.local", "nxdomain");
	expect_fate(usual, "a.example.corp.test", "nxdomain");
	expect_fate(usual, "a.example", "a.example");
	expect_fate(usual, "api.shop.other.svc.cluster.local", "nxdomain");
	expect_fate(usual, "api.shop.svc.cluster.local", "api.shop.svc.cluster.local");
	expect_fate(usual, "secret.api.shop.svc.cluster.local", "nxdomain");
	expect_fate(usual, "db.shop.svc.svc.cluster.local", "nxdomain");
	expect_fate(usual, "db.shop.svc.cluster.local", "db.shop.svc.cluster.local");
	expect_fate(usual, "db.shop.svc", "db.shop.svc.cluster.local");
	expect_fate(usual, "secret.a.example", "sinkhole");
	expect_fate("k8s.test", "db.shop.svc.k8s.test", "db.shop.svc.k8s.test");
	expect_fate(NULL, "db.shop.svc.cluster.local", "sinkhole");
	expect_fate(NULL, "a.example.corp.test", "sinkhole");
}

Test(dns_cluster, only_a_services_name_resolves_to_private_addresses)
{
	static const struct {
		const char *name, *address;
		bool allowed;
	} cases[] = {
		{ "db.shop.svc", "10.96.0.7", true },
		{ "db.shop.svc", "192.0.2.7", true },
		{ "api.shop.svc.cluster.local", "fd00:96::7", true },
		{ "a.example", "10.96.0.7", false },
		{ "other.shop.svc", "10.96.0.7", false },
		{ "db.shop.svc", "169.254.169.254", false },
		{ "db.shop.svc", "127.0.0.1", false },
	};
	_cleanup_(policy_freep) struct policy *policy = sample_compile(POLICY);
	struct address address;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const struct flow_query query = { &address, cases[i].name, cases[i].name,
			                          .port = 443 };

		address_parse(cases[i].address, &address);
		cr_expect_eq(name_may_resolve_to(policy, cases[i].name, &address), cases[i].allowed,
		             "case %zu", i);
		cr_expect_eq(policy_evaluate_flow(policy, &query).action == ACTION_ALLOW,
		             cases[i].allowed, "case %zu", i);
	}
}

Test(dns_cluster, the_configuration_says_where_it_is_wrong)
{
	static const char *const cases[][2] = {
		{ "cluster_dns: [10.96.0.10, \"fd00::a\"], cluster_domain: K8s.Test., "
		  "service_cidrs: 10.96.0.0/12",
		  NULL },
		{ "cluster_dns: kube-dns", "a.yaml:2:21: 'kube-dns' is no resolver's address" },
		{ "cluster_domain: \"*.local\"", "a.yaml:2:24: " },
		{ "service_cidrs: [10.96.0.1/12]", "host bits" },
		{ "service_cidrs: [10.1.0.0/16, 10.2.0.0/16, 10.3.0.0/16]", "two at most" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_(config_free) struct config config = {};
		const struct cluster_network *network = &config.pods.network;
		struct error err = {};
		int r;

		r = CONFIGURE(&config, &err, "version: 1\npods: {%s}\n", cases[i][0]);
		if (cases[i][1]) {
			cr_expect(r < 0 && strstr(err.message, cases[i][1]), "%s", err.message);
			continue;
		}
		cr_assert_eq(r, 0, "%s", err.message);
		cr_expect_str_eq(network->dns, "10.96.0.10,fd00::a");
		cr_expect_str_eq(network->domain, "k8s.test");
		cr_expect_eq(network->service_cidr_count, 1);
	}
}
