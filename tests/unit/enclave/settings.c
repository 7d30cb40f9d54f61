/* SPDX-License-Identifier: Apache-2.0 */
#include "tests/fuzz/enclave_invariants.h"
#include "tests/unit/configuration.h"
#include "tests/unit/policy/sample.h"

#define LISTEN "version: 1\nlisten: unix:/s\n"
#define THIRD "abcdef0123456789abcdef0123456789"
#define REGISTER THIRD THIRD THIRD
#define LINK "enclave: {address: 'vsock:16:7'}\n"

Test(enclave_settings, a_mistake_in_the_enclaves_file_has_its_place_and_cause)
{
	static const char *const cases[][2] = {
		{ "", "e.yaml" },
		{ "listen: unix:/s", "'version' is missing" },
		{ "version: 1", "'listen' is missing" },
		{ "version: 1\nlisten: tcp:1", "2:9: 'tcp:1' is not an address" },
		{ "version: 1\nlisten: 'vsock:any:-1'", "not an address" },
		{ "version: 1\nlisten: vsock:any:4294967296", "not an address" },
		{ "version: 1\nlisten: unix:s", "not an address" },
		{ LISTEN "sandboxes: 0", "from 1 to 1023" },
		{ LISTEN "callers: all", "'callers'" },
		{ LISTEN "attester: [attest]", "full path" },
		{ LISTEN "secrets: {name: s, file: /k, hosts: a, users: u}", "knows no user" },
		{ LISTEN "secrets: {name: s, enclave: true, hosts: a}", "belongs in the host's" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_(enclave_settings_free) struct enclave_settings settings = {};
		struct error err = {};

		cr_expect_lt(parse_enclave(cases[i][0], strlen(cases[i][0]), &settings, &err), 0);
		cr_expect(strstr(err.message, cases[i][1]), "%s: %s", cases[i][0], err.message);
	}
}

Test(enclave_settings, a_mistake_in_the_agents_file_has_its_cause)
{
	static const char *const cases[][2] = {
		{ "secrets: {name: s, enclave: true, hosts: a, users: u}", "say where" },
		{ LINK "secrets: {name: s, enclave: true, file: /k}", "3:41: this secret is in" },
		{ LINK "secrets: {name: s, enclave: true, ca_file: /k}", "this secret is in" },
		{ LINK "secrets: {name: s, enclave: false, hosts: a}", "exactly one of" },
		{ "enclave: {}", "needs its 'address'" },
		{ "enclave: {address: 'vsock:any:7'}", "write vsock:CID:PORT" },
		{ "enclave: {address: 'unix:/s', reference: {platform: nitro}}", "any software" },
		{ "enclave: {address: 'unix:/s', reference: {platform: tdx, measurements: "
		  "{mrtd: " REGISTER ", rtmr1: " REGISTER "}}}",
		  "give 'rtmr2'" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		_cleanup_(config_free) struct config config = {};
		struct error err = {};

		cr_expect_lt(CONFIGURE(&config, &err, "version: 1\n%s\n", cases[i][0]), 0);
		cr_expect(strstr(err.message, cases[i][1]), "%s: %s", cases[i][0], err.message);
	}
}

Test(enclave_vetting, no_change_to_a_plan_leads_the_secret_elsewhere)
{
	unsigned int seed = 9;
	size_t bound = 0;

	for (int i = 0; i < 5000; i++) {
		_cleanup_buffer_ struct buffer plan = {};
		static const char requests[] = "\x32\x0a\x12\x08* /*/x/*";

		pack_sample_plan((const uint8_t *)requests, strlen(requests), &plan);
		for (int changes = i % 3; changes; changes--)
			plan.data[rand_r(&seed) % plan.size] = (char)(rand_r(&seed) % 128);
		bound += check_vetted_plan((uint8_t *)plan.data, plan.size);
		cr_assert(i || bound);
	}
	cr_expect(bound > 1667 && bound < 2500, "%zu", bound);
}
