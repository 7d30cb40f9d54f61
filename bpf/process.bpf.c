/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What tracepoints can do on any kernel: record execs and connects, and latch on a module call. */
#include <asm/posix_types.h>
#include <asm/siginfo.h>
#include <linux/audit.h>
#include <linux/errno.h>

#include "bpf/strays.h"
#include "bpf/task.h"

#include <bpf/bpf_endian.h>

#define SIGSYS 31
#define X86_IN_32_BIT_CALL 0x2
#define ARM_IN_32_BIT_MODE 0x10

/* Filled in by the loader: the module calls of each ABI that a task can use here. */
const volatile struct module_call module_calls[MODULE_CALLS_MAX] = {};

/* A tracepoint's program is never entered twice on one CPU. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct exec_report);
} exec_scratch SEC(".maps");

/* The ancestors within the task's PID namespace. */
static __always_inline __u32 lineage_describe(struct process_info *out)
{
	struct task_struct *task = current_task();
	__u32 count = 0, depth = pid_namespace_depth(task);

	for (; count < LINEAGE_MAX; count++) {
		task = BPF_CORE_READ(task, real_parent);
		if (pid_namespace_depth(task) < depth)
			break;
		process_describe(&out[count], task);
	}
	return count;
}

SEC("raw_tp/sched_process_exec")
int BPF_PROG(record_exec, struct task_struct *task, int old_pid, struct linux_binprm *program)
{
	struct sandbox *sandbox = sandbox_of_current();
	struct exec_report *report;
	__u64 start, used, size;
	long path_size;

	if (!sandbox) {
		stop_if_stray();
		return 0;
	}
	report = bpf_map_lookup_elem(&exec_scratch, &(__u32){ 0 });
	if (!report)
		return 0;
	report->event = (struct kernel_event){ .time_ns = bpf_ktime_get_ns(), .type = EVENT_EXEC };
	process_describe(&report->event.process, task);
	report->lineage_count = lineage_describe((struct process_info *)report->data);

	used = *(volatile __u16 *)&report->lineage_count;
	if (used > LINEAGE_MAX)
		return 0;
	used *= sizeof(struct process_info);
	path_size = bpf_probe_read_kernel_str(report->data + used, EXEC_PATH_MAX,
	                                      BPF_CORE_READ(program, filename));
	if (path_size < 1 || path_size > EXEC_PATH_MAX)
		path_size = 1;
	report->path_size = path_size;
	used += path_size;

	start = BPF_CORE_READ(task, mm, arg_start);
	size = BPF_CORE_READ(task, mm, arg_end) - start;
	report->arguments_cut = size > EXEC_ARGUMENTS_MAX;
	barrier_var(size);
	if (size > EXEC_ARGUMENTS_MAX)
		size = EXEC_ARGUMENTS_MAX;
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	if (bpf_probe_read_user(report->data + used, size, (void *)start)) {
		report->arguments_cut = 1;
		size = 0;
	}
	report->arguments_size = size;
	sandbox_send(sandbox, report, offsetof(struct exec_report, data) + used + size, false);
	return 0;
}

/* A socket enters this state within connect(), before its first packet can set the latch. */
SEC("raw_tp/inet_sock_set_state")
int BPF_PROG(record_connect, struct sock_common *socket, int old_state, int state)
{
	struct sandbox *sandbox = state == BPF_TCP_SYN_SENT ? sandbox_of_current() : NULL;
	struct connect_report report;

	if (!sandbox)
		return 0;
	__builtin_memset(&report, 0, sizeof(report));
	report.event.type = EVENT_CONNECT;
	report.remote = address_from_ipv4(BPF_CORE_READ(socket, skc_daddr));
	report.remote_port = bpf_ntohs(BPF_CORE_READ(socket, skc_dport));
	if (bpf_core_field_exists(socket->skc_v6_daddr) &&
	    BPF_CORE_READ(socket, skc_family) == AF_INET6)
		BPF_CORE_READ_INTO(&report.remote, socket, skc_v6_daddr);
	process_describe(&report.event.process, current_task());
	ring_submit(sandbox, &report, sizeof(report), false);
	return 0;
}

/* Negative for any other call. */
static __always_inline int module_operation_of(__u32 architecture, __s32 number)
{
	for (int i = 0; i < MODULE_CALLS_MAX; i++)
		if (module_calls[i].architecture == architecture &&
		    module_calls[i].number == number)
			return (int)module_calls[i].operation;
	return -1;
}

/*
 * A module call fails its capability check before any LSM hook. seccomp kills the caller in its
 * place, and the SIGSYS that it raises latches the rest of the sandbox.
 */
SEC("raw_tp/signal_generate")
int BPF_PROG(latch_module_call, int signal, const void *kernel_info)
{
	struct sandbox *sandbox = signal == SIGSYS ? sandbox_of_current() : NULL;
	struct kernel_report report = {
		.event = { .type = EVENT_MODULE, .action = ACTION_KILL, .reason = REASON_MODULE },
	};
	__SIGINFO info; /* the kernel's form is the start of user space's */
	int operation;

	if (!sandbox || sandbox->module_action != ACTION_KILL ||
	    bpf_probe_read_kernel(&info, sizeof(info), kernel_info) || info.si_code != SYS_SECCOMP)
		return 0;
	operation = module_operation_of(info.si_arch, info.si_syscall);
	if (operation < 0)
		return 0;
	report.event.operation = operation;
	process_describe(&report.event.process, current_task());
	sandbox_report(sandbox, &report, 0);
	return 0;
}

static __always_inline int module_operation_in(void *registers)
{
	const struct thread_info___x86 *thread = (void *)current_task();
	const struct pt_regs___arm64 *arm = registers;
	const struct pt_regs___x86 *x86 = registers;

	if (bpf_core_field_exists(x86->orig_ax))
		return module_operation_of(BPF_CORE_READ(thread, status) & X86_IN_32_BIT_CALL
		                                   ? AUDIT_ARCH_I386
		                                   : AUDIT_ARCH_X86_64,
		                           (__s32)BPF_CORE_READ(x86, orig_ax));
	if (bpf_core_field_exists(arm->syscallno))
		return module_operation_of(BPF_CORE_READ(arm, pstate) & ARM_IN_32_BIT_MODE
		                                   ? AUDIT_ARCH_ARM
		                                   : AUDIT_ARCH_AARCH64,
		                           BPF_CORE_READ(arm, syscallno));
	return -1;
}

/*
 * A pod's seccomp profile is not ours, and only the way out sees a call that it has refused. Every
 * call on the host passes here, so this is attached only while there is such a pod.
 */
SEC("raw_tp/sys_exit")
int BPF_PROG(notice_module_call, void *registers, long result)
{
	int operation = result == -EPERM || result == -ENOSYS ? module_operation_in(registers) : -1;
	struct sandbox *sandbox = operation < 0 ? NULL : pod_of_current();
	struct kernel_report report;

	/* A privileged one gets as far as the LSM hooks. */
	if (!sandbox || sandbox->privileged)
		return 0;
	report = (struct kernel_report){ .event = { .type = EVENT_MODULE,
		                                    .action = sandbox->module_action,
		                                    .reason = REASON_MODULE,
		                                    .operation = operation } };
	if (report.event.action == ACTION_KILL)
		bpf_send_signal(SIGKILL);
	process_describe(&report.event.process, current_task());
	sandbox_report(sandbox, &report, 0);
	return 0;
}
