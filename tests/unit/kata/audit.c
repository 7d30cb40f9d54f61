/* SPDX-License-Identifier: Apache-2.0 */
#include <criterion/criterion.h>

#include "base/alloc.h"
#include "tests/fuzz/kata_invariants.h"

#define RUNTIME "[runtime]\nsandbox_cgroup_only = true\n"
#define CLH RUNTIME "[hypervisor.clh]\n"
#define SEALED CLH "confidential_guest = true\nkernel_verity_params = 'root_hash=1'\n"
#define QEMU RUNTIME "[hypervisor.qemu]\nrootless = true\n"

static void expect_found(json_t *taken, const char *expected, const char *about)
{
	_cleanup_buffer_ struct buffer found = {};

	cr_assert_not_null(taken, "%s", about);
	for (size_t i = 0; i < json_array_size(taken); i++) {
		const json_t *finding = json_array_get(taken, i);

		buffer_printf(&found, "%s%s:%d:%s", i ? " " : "",
		              json_string_value(json_object_get(finding, "check")),
		              (int)json_integer_value(json_object_get(finding, "line")),
		              json_string_value(json_object_get(finding, "severity")));
	}
	cr_expect_str_eq(found.data ?: "", expected, "%s: %s", about, found.data ?: "");
	json_decref(taken);
}

static const char *const cases[][2] = {
	{ CLH, "" },
	{ "", "hypervisor:1:high sandbox_cgroup_only:1:medium" },
	{ "[hypervisor.clh]\n\n[runtime]\n", "sandbox_cgroup_only:3:medium" },
	{ "\xef\xbb\xbf[hypervisor.clh]\r\n[Runtime]\r\nSandbox_Cgroup_Only=true\r\n", "" },
	{ CLH "# disable_seccomp = true\ndisable_seccomp = false", "" },
	{ SEALED "shared_fs = 'none'\nsnp_guest_policy = 196608", "" },
	{ SEALED "shared_fs = 'none'\nsnp_guest_policy = 720_896", "snp_guest_policy:7:medium" },
	{ SEALED "shared_fs = 'none'\nsnp_guest_policy = 0xb0000", "snp_guest_policy:7:medium" },
	{ SEALED "shared_fs = 'virtio-fs'", "shared_fs:6:medium" },
	{ CLH "confidential_guest = true\nshared_fs = 'none'", "kernel_verity_params:3:medium" },
	{ CLH "disable_seccomp = true", "disable_seccomp:4:high" },
	{ CLH "enable_annotations = ['default_memory', '^enable_iommu$']", "" },
	{ CLH "enable_annotations = ['kernel_params']", "enable_annotations:4:medium" },
	{ CLH "enable_annotations = ['.*']", "enable_annotations:4:high" },
	{ CLH "enable_annotations = ['']", "enable_annotations:4:high" },
	{ CLH "enable_annotations = ['extra']", "enable_annotations:4:high" },
	{ CLH "enable_annotations = [\"\\u002e\"]", "enable_annotations:4:high" },
	{ CLH "virtio_fs_extra_args = ['--thread-pool-size=1', '-o', 'announce_submounts']", "" },
	{ CLH "virtio_fs_extra_args = ['--sandbox', 'none']", "virtio_fs_extra_args:4:high" },
	{ CLH "virtio_fs_extra_args = ['-o', 'source=/']", "virtio_fs_extra_args:4:high" },
	{ CLH "kernel_params = 'quiet agent.debug_console'", "kernel_params:4:medium" },
	{ CLH "[agent.kata]\ndebug_console_enabled = true", "debug_console_enabled:5:medium" },
	{ RUNTIME "internetworking_model = 'tcfilter'\n[hypervisor.clh]", "" },
	{ RUNTIME "internetworking_model = 'none'\n[hypervisor.clh]",
	  "internetworking_model:3:medium" },
	{ RUNTIME "disable_new_netns = true\n[hypervisor.clh]", "disable_new_netns:3:high" },
	{ RUNTIME "disable_new_netns = true\n[hypervisor.remote]", "" },
	{ RUNTIME "[hypervisor.firecracker]", "jailer_path:3:high" },
	{ RUNTIME "[hypervisor]\nfirecracker = { jailer_path = '/j' }", "" },
	{ QEMU "seccompsandbox = ''", "seccompsandbox:5:medium" },
	{ QEMU "seccompsandbox = 'on,spawn=deny'", "" },
	{ QEMU "seccomp_sandbox = 'on'", "" },
};

Test(kata_audit, an_unsafe_setting_is_found_at_its_line_and_its_twin_is_not)
{
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		expect_found(kata_check(cases[i][0], strlen(cases[i][0])), cases[i][1],
		             cases[i][0]);
}

Test(kata_audit, damaged_text_is_refused_or_audited)
{
	unsigned int seed = 1, audited = 0;

	for (int round = 0; round < 1000; round++) {
		_cleanup_free_ char *text = xstrdup(cases[2 + rand_r(&seed) % 20][0]);
		size_t size = strlen(text);
		json_auto_t *findings = NULL;

		text[rand_r(&seed) % size] = "'[]{}.=,x*(\n"[rand_r(&seed) % 12];
		findings = kata_check(text, size);
		audited += !!findings;
	}
	cr_expect(audited > 50 && audited < 950);
}

Test(kata_audit, a_release_has_the_advisories_from_before_their_fixes)
{
	static const char *const releases[][2] = {
		{ "4.0.0", "" },
		{ "v10.1.2", "" },
		{ "4.0.0-rc1", "CVE-2026-50540:0:high" },
		{ "3.31.0", "CVE-2026-50540:0:high" },
		{ "shim (Golang): id: \"a.v2\", version: 3.26.0, commit: 1",
		  "CVE-2026-44210:0:high CVE-2026-50540:0:high" },
		{ "shim (Rust): id: a.v2, version: 3.9.0, commit: 1",
		  "CVE-2026-24054:0:high CVE-2026-44210:0:high CVE-2026-47243:0:high "
		  "CVE-2026-50540:0:high" },
	};
	struct kata_version version;

	for (size_t i = 0; i < ARRAY_SIZE(releases); i++) {
		json_t *findings = json_array();

		cr_assert(kata_version_parse(releases[i][0], &version));
		kata_check_version(version, "/shim", findings);
		expect_found(findings, releases[i][1], releases[i][0]);
	}
	cr_expect_not(kata_version_parse("4.1", &version));
	cr_expect_not(kata_version_parse("4.1000.0", &version));
	cr_expect_not(kata_version_parse("", &version));
}

Test(annotations, a_runtimes_own_are_refused_unless_harmless_or_permitted)
{
	char *name = KATA_HYPERVISOR_ANNOTATION "kernel_params";
	const struct permitted_annotations none = {}, one = { &name, 1 };
	struct error err;

	for (const struct annotation_danger *danger = annotation_dangers; danger->name; danger++) {
		cr_expect_eq(annotation_check_in_container(danger->name, none, &err), -EPERM);
		cr_expect_not_null(strstr(err.message, danger->why));
	}
	cr_expect_eq(annotation_check(name, one, &err), 0);
	cr_expect_eq(annotation_check(KATA_HYPERVISOR_ANNOTATION "kernel", one, &err), -EPERM);
	cr_expect_eq(annotation_check(KATA_HYPERVISOR_ANNOTATION "default_vcpus", none, &err), 0);
	cr_expect_eq(annotation_check(KATA_HYPERVISOR_ANNOTATION "default_vcpus2", none, &err),
	             -EPERM);
	cr_expect_eq(annotation_check("k8s.v1.cni.cncf.io/networks-status", none, &err), 0);
	cr_expect_eq(annotation_check("io.kubernetes.cri.sandbox-id", none, &err), -EPERM);
	cr_expect_eq(annotation_check_in_container("io.kubernetes.cri.sandbox-id", none, &err), 0);
	cr_expect_eq(annotation_parse_permitted("io.katacontainers.*", &name, &err), -EINVAL);
	cr_expect_eq(annotation_parse_permitted("kernel_params", &name, &err), -EINVAL);
}
