/* SPDX-License-Identifier: Apache-2.0 */
/* The filters are run by a small interpreter, which reaches the ABIs that a host may have off. */
#include <criterion/criterion.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "plugins/oci/filter.h"
#include "plugins/oci/syscalls.h"

#define ALLOWED SECCOMP_RET_ALLOW
#define FAILS(code) (SECCOMP_RET_ERRNO | (code))
#define X32_BIT 0x40000000
#define HIGH_BITS (UINT64_C(1) << 32)
#define CALL(name, ...) verdict(seccomp_syscall_resolve_name(name), (uint64_t[6]){ __VA_ARGS__ })

static struct sock_fprog allowlist, rules;

static bool jumps(const struct sock_filter *op, uint32_t value)
{
	switch (BPF_OP(op->code)) {
	case BPF_JEQ:
		return value == op->k;
	case BPF_JGT:
		return value > op->k;
	case BPF_JGE:
		return value >= op->k;
	default:
		return value & op->k;
	}
}

static uint32_t interpret(const struct sock_fprog *program, const struct seccomp_data *call)
{
	uint32_t value = 0;

	for (const struct sock_filter *op = program->filter;; op++) {
		if (op->code == (BPF_RET | BPF_K))
			return op->k;
		if (op->code == (BPF_LD | BPF_W | BPF_ABS))
			memcpy(&value, (const char *)call + op->k, sizeof(value));
		else if (op->code == (BPF_ALU | BPF_AND))
			value &= op->k;
		else if (op->code == (BPF_JMP | BPF_JA))
			op += op->k;
		else if (BPF_CLASS(op->code) == BPF_JMP)
			op += jumps(op, value) ? op->jt : op->jf;
		else
			cr_assert_fail("instruction %#x", op->code);
	}
}

static uint32_t verdict_on(uint32_t arch, int number, const uint64_t *arguments)
{
	struct seccomp_data call = { .nr = number, .arch = arch };
	int32_t first, second;

	memcpy(call.args, arguments, sizeof(call.args));
	first = (int32_t)interpret(&rules, &call);
	second = (int32_t)interpret(&allowlist, &call);
	/* As the kernel does: the lowest action, and on a tie the filter that came last. */
	return first >> 16 < second >> 16 ? first : second;
}

static uint32_t verdict(int number, const uint64_t *arguments)
{
	return verdict_on(seccomp_arch_native(), number, arguments);
}

static void compile(struct filter_options options)
{
	free(rules.filter);
	cr_assert_eq(filter_compile_rules(&options, &rules), 0);
}

static void compile_usual(void)
{
	cr_assert_eq(filter_compile_allowlist(&allowlist), 0);
	compile((struct filter_options){ .socket_families = 1 << AF_UNIX | 1 << AF_INET6,
	                                 .kill_on_module_call = true });
}

TestSuite(plugin_filter, .init = compile_usual);

Test(plugin_filter, every_listed_name_is_a_system_call)
{
	/* Newer than Debian 12's libseccomp, or than some builds of it. */
	const char *recent =
		" fchmodat2 futex_wait futex_wake futex_requeue map_shadow_stack mseal ";
	_cleanup_free_ char *names = xasprintf("%s %s", syscalls_allowed, syscalls_refused);

	for (char *rest = names; rest;) {
		const char *name = strsep(&rest, " ");

		cr_expect(seccomp_syscall_resolve_name(name) != __NR_SCMP_ERROR ||
		                  strstr(recent, name),
		          "%s", name);
	}
}

Test(plugin_filter, the_kernels_side_doors_are_shut)
{
	static const char *const shut[] = {
		"bpf",    "kexec_load", "kexec_file_load",   "io_uring_setup",
		"keyctl", "add_key",    "open_by_handle_at", "name_to_handle_at",
		"mount",  "setns",      "perf_event_open",   "userfaultfd"
	};

	for (size_t i = 0; i < ARRAY_SIZE(shut); i++)
		cr_expect_eq(CALL(shut[i], 0), FAILS(EPERM), "%s", shut[i]);
	cr_assert_eq(CALL("clone3", 0), FAILS(ENOSYS));
	cr_assert_eq(CALL("openat2", 0), FAILS(ENOSYS));
	cr_assert_eq(verdict(999, (uint64_t[6]){}), FAILS(ENOSYS));
	cr_assert_eq(CALL("read", 0), ALLOWED);
}

Test(plugin_filter, families_outside_the_list_are_not_supported)
{
	for (uint64_t family = 0; family < 100; family++) {
		uint32_t expected =
			family == AF_UNIX || family == AF_INET6 ? ALLOWED : FAILS(EAFNOSUPPORT);

		cr_assert_eq(CALL("socket", family), expected);
		cr_assert_eq(CALL("socketpair", family), expected);
	}
	cr_assert_eq(CALL("socket", HIGH_BITS | AF_INET), FAILS(EAFNOSUPPORT));
	compile((struct filter_options){});
	cr_assert_eq(CALL("socket", AF_UNIX), FAILS(EAFNOSUPPORT));
	compile((struct filter_options){ .socket_families = UINT64_MAX });
	cr_assert_eq(CALL("socket", AF_ALG), ALLOWED);
}

Test(plugin_filter, arguments_decide)
{
	cr_assert_eq(CALL("fchmodat", 0, 0, 04755), FAILS(EPERM));
	cr_assert_eq(CALL("fchmod", 0, 02755), FAILS(EPERM));
	cr_assert_eq(CALL("fchmod", 0, 01777), ALLOWED);
	cr_assert_eq(CALL("mknodat", 0, 0, S_IFREG | 04755), FAILS(EPERM));
	cr_assert_eq(CALL("openat", 0, 0, O_CREAT, 04755), FAILS(EPERM));
	cr_assert_eq(CALL("openat", 0, 0, O_TMPFILE, 02755), FAILS(EPERM));
	cr_assert_eq(CALL("openat", 0, 0, O_DIRECTORY, 06755), ALLOWED, "that mode is not used");
	cr_assert_eq(CALL("ioctl", 0, HIGH_BITS | TIOCSTI), FAILS(EPERM));
	cr_assert_eq(CALL("ioctl", 0, TIOCGWINSZ), ALLOWED);
	cr_assert_eq(CALL("clone", CLONE_NEWUSER | CLONE_VM), FAILS(EPERM));
	cr_assert_eq(CALL("unshare", CLONE_NEWUSER), FAILS(EPERM));
	cr_assert_eq(CALL("clone", CLONE_VM), ALLOWED);
}

#ifdef __x86_64__
static size_t count_kills(uint32_t arch, int first)
{
	size_t kills = 0;

	for (int number = first; number < first + 1024; number++) {
		uint32_t result = verdict_on(arch, number, (uint64_t[6]){});

		if (result != ALLOWED && (result & SECCOMP_RET_ACTION_FULL) != SECCOMP_RET_ERRNO)
			kills++;
	}
	return kills;
}

Test(plugin_filter, only_the_three_module_calls_kill_and_only_when_asked)
{
	cr_assert_eq(CALL("init_module", 0), SECCOMP_RET_KILL_PROCESS);
	cr_assert_eq(CALL("finit_module", 0), SECCOMP_RET_KILL_PROCESS);
	cr_assert_eq(CALL("delete_module", 0), SECCOMP_RET_KILL_PROCESS);
	cr_assert_eq(count_kills(AUDIT_ARCH_X86_64, 0), 3);
	cr_assert_eq(count_kills(AUDIT_ARCH_X86_64, X32_BIT), 3);
	cr_assert_eq(count_kills(AUDIT_ARCH_I386, 0), 3);
	cr_assert_eq(count_kills(AUDIT_ARCH_MIPS, 0), 0);

	compile((struct filter_options){});
	cr_assert_eq(CALL("finit_module", 0), FAILS(EPERM));
	cr_assert_eq(count_kills(AUDIT_ARCH_X86_64, 0), 0);
}

Test(plugin_filter, the_32_bit_abis_get_the_same_rules)
{
	enum {
		I386_CHMOD = 15,
		I386_SOCKETCALL = 102,
		I386_BPF = 357,
		I386_SOCKET = 359,
		X32_IOCTL = 514
	};
	const uint32_t i386 = AUDIT_ARCH_I386, x32 = AUDIT_ARCH_X86_64;

	cr_assert_eq(verdict_on(i386, I386_SOCKET, (uint64_t[6]){ AF_UNIX }), ALLOWED);
	cr_assert_eq(verdict_on(i386, I386_SOCKET, (uint64_t[6]){ AF_ALG }), FAILS(EAFNOSUPPORT));
	cr_assert_eq(verdict_on(i386, I386_SOCKETCALL, (uint64_t[6]){ 1 }), FAILS(EAFNOSUPPORT));
	cr_assert_eq(verdict_on(i386, I386_SOCKETCALL, (uint64_t[6]){ 8 }), FAILS(EAFNOSUPPORT));
	cr_assert_eq(verdict_on(i386, I386_CHMOD, (uint64_t[6]){ 0, 04755 }), FAILS(EPERM));
	cr_assert_eq(verdict_on(i386, I386_BPF, (uint64_t[6]){}), FAILS(EPERM));
	cr_assert_eq(verdict_on(x32, X32_BIT | SCMP_SYS(socket), (uint64_t[6]){ AF_UNIX }),
	             ALLOWED);
	cr_assert_eq(verdict_on(x32, X32_BIT | SCMP_SYS(socket), (uint64_t[6]){ AF_ALG }),
	             FAILS(EAFNOSUPPORT));
	cr_assert_eq(verdict_on(x32, X32_BIT | X32_IOCTL, (uint64_t[6]){ 0, TIOCSTI }),
	             FAILS(EPERM));
}
#endif
