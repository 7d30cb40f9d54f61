/* SPDX-License-Identifier: Apache-2.0 */
#include "plugins/qemu/talk/protection.h"

#include <sys/mman.h>

#include "base/clock.h"
#include "base/fd.h"
#include "plugins/qemu/talk/command_line.h"
#include "schemas/sealed_guest.h"
#include "tests/unit/plugins/scratch_host.h"

#define SNP CORPOCLAW_PROTECTION_SNP
#define TDX CORPOCLAW_PROTECTION_TDX
#define ANSWER(value) "{\"return\": " value "}\r\n"
#define LINKED ANSWER("\"/objects/protection\"")
#define SEV(enabled, type, policy) \
	ANSWER("{\"enabled\": " enabled ", \"sev-type\": \"" type "\", \"snp-policy\": " policy "}")

static char *options_for(uint32_t kind)
{
	const struct corpoclaw_disk root = { .path = "/secret" },
				    own = { .path = "/secret", .writable = true };
	struct corpoclaw_protection protection = {
		.kind = kind,
		.firmware = "/secret",
		.quote_socket = "/secret",
		.kernel_arguments = "verity=ab,cd",
		.disks = (const struct corpoclaw_disk *[]){ &root, &own, NULL },
	};
	const struct corpoclaw_machine machine = { .cpus = 2,
		                                   .memory_bytes = 1 << 30,
		                                   .network = &(struct corpoclaw_network){},
		                                   .protection = &protection };
	struct strings words = {};

	memset(protection.host_data, 0xff, sizeof(protection.host_data));
	qemu_command_line(&machine, &(struct passthrough){}, &words);
	return lines_of(&words);
}

static void assert_object(const char *options, const char *expected)
{
	json_auto_t *wanted = json_loads(expected, 0, NULL);
	json_auto_t *object = json_loads(strstr(options, "{"), JSON_DISABLE_EOF_CHECK, NULL);

	json_object_del(object, "cbitpos"); /* this host's */
	cr_assert(json_equal(object, wanted), "%s", options);
}

Test(protection, the_options_ask_for_it)
{
	_cleanup_free_ char *snp = options_for(SNP), *tdx = options_for(TDX);
	const char *const both[] = { snp, tdx };

	assert_object(
		snp, "{\"qom-type\": \"sev-snp-guest\", \"id\": \"protection\", \"policy\": 196608,"
		     "\"reduced-phys-bits\": 1, \"kernel-hashes\": true,"
		     "\"host-data\": \"//////////////////////////////////////////8=\"}");
	assert_object(
		tdx,
		"{\"qom-type\": \"tdx-guest\", \"id\": \"protection\", \"sept-ve-disable\": true,"
		"\"mrconfigid\": "
		"\"//////////////////////////////////////////8AAAAAAAAAAAAAAAAAAAAA\","
		"\"quote-generation-socket\": {\"type\": \"unix\", \"path\": \"/quote.sock\"}}");
	for (size_t i = 0; i < ARRAY_SIZE(both); i++) {
		assert_has(both[i], "\n-S\n");
		assert_has(both[i], "\n-accel\nkvm\n-bios\n/uefi\n");
		assert_has(both[i], "\n-machine\nconfidential-guest-support=protection\n");
		assert_has(both[i], "\nmemory-backend-memfd,share=on,");
		assert_has(both[i], "iommu_platform=on");
		assert_has(both[i], "filename=/disk0,read-only=on\n");
		assert_has(both[i], "filename=/disk1,cache.no-flush=on\n");
		assert_has(both[i], "\n-append\n" VM_PROTECTED_KERNEL_ARGUMENTS " verity=ab,cd\n");
		assert_lacks(both[i], "secret");
		assert_lacks(both[i], "vmgenid");
	}
}

Test(protection, it_is_never_emulated_saved_restored_or_pooled)
{
	static char endless[4000];
	const struct corpoclaw_protection snp = { .kind = SNP },
					  wordy = { .kind = SNP, .kernel_arguments = endless };
	const struct {
		struct corpoclaw_machine machine;
		const char *reason;
	} cases[] = {
		{ { .protection = &snp, .emulate = true }, "cannot be emulated" },
		{ { .protection = &snp, .save_to = "/a" }, "cannot be saved" },
		{ { .protection = &snp, .restore_from = "/a" }, "cannot be saved" },
		{ { .protection = &snp, .waits = true }, "cannot be saved" },
		{ { .protection = &wordy }, "arguments exceed" },
		{ { .protection = &snp, .kernel = "/none" }, "no plain one is started" },
		{ { .protection = &(struct corpoclaw_protection){} }, "knows no protection 0" },
		{ { .protection = &(struct corpoclaw_protection){ .kind = 9 } },
		  "knows no protection 9" },
	};
	struct error err;

	memset(endless, 'a', sizeof(endless) - 1);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		cr_assert_lt(qemu_check_machine(&cases[i].machine, &err), 0);
		assert_has(err.message, cases[i].reason);
	}
}

static int confirm(uint32_t kind, const char *said)
{
	_cleanup_close_ int fd = memfd_create("qmp", 0);
	_cleanup_(qmp_free) struct qmp qmp = {
		.fd = fd, .deadline_ns = clock_ns(CLOCK_MONOTONIC) + 600 * NS_PER_SECOND
	};

	cr_assert(fd_write_all(fd, said, strlen(said)) == 0 && lseek(fd, 0, SEEK_SET) == 0);
	return protection_confirm(&(struct corpoclaw_protection){ .kind = kind }, &qmp, NULL);
}

Test(protection, qemu_must_confirm_it)
{
	cr_assert_eq(confirm(SNP, LINKED "{\"event\": \"A\"}\n" SEV("true", "sev-snp", "196608")),
	             0);
	cr_assert_eq(confirm(SNP, ANSWER("\"\"") SEV("true", "sev-snp", "196608")), -EPROTO);
	cr_assert_eq(confirm(SNP, LINKED SEV("false", "sev-snp", "196608")), -EPROTO);
	cr_assert_eq(confirm(SNP, LINKED SEV("true", "sev", "196608")), -EPROTO);
	cr_assert_eq(confirm(SNP, LINKED SEV("true", "sev-snp", "720896")), -EPROTO);
	cr_assert_eq(confirm(SNP, LINKED "{\"error\": {}}\n"), -EREMOTEIO);
	cr_assert_eq(confirm(SNP, LINKED), -EPIPE);

	cr_assert_eq(confirm(TDX, LINKED ANSWER("\"tdx-guest\"") ANSWER("268435456")), 0);
	cr_assert_eq(confirm(TDX, LINKED ANSWER("\"tdx-guest\"") ANSWER("268435457")), -EPROTO);
	cr_assert_eq(confirm(TDX, LINKED ANSWER("\"tdx-guest\"") ANSWER("null")), -EPROTO);
	cr_assert_eq(confirm(TDX, LINKED ANSWER("\"sev-guest\"") ANSWER("0")), -EPROTO);
}
