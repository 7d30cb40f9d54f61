/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * In a pod's guest: holds a container at its first exec until the sensor has put it under the
 * rules. No OCI hook could, since Kata's agent goes on when one fails, and may run it after the
 * start.
 */
#include <linux/errno.h>

#include "bpf/task.h"

#define SIGSTOP 19
#define ERESTARTNOINTR 513

/* The cgroup that the pod's containers lie under. */
struct {
	__uint(type, BPF_MAP_TYPE_CGROUP_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
} pod SEC(".maps");

/* The id of each process that waits. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 64 << 10);
} waiting SEC(".maps");

__u64 pause_cgroup;

/* The call starts over when the process is continued, so one that is woken early is held again. */
SEC("lsm/file_open")
int BPF_PROG(hold_exec, struct file *file)
{
	__u32 *pid;

	if (!(file->f_flags & OPEN_FOR_EXEC) || bpf_current_task_under_cgroup(&pod, 0) != 1 ||
	    !pid_namespace_depth(current_task()))
		return 0;
	if (pod_of_current() || bpf_get_current_cgroup_id() == pause_cgroup)
		return 0;
	pid = bpf_ringbuf_reserve(&waiting, sizeof(*pid), 0);
	if (!pid)
		return -EPERM;
	if (bpf_send_signal_thread(SIGSTOP)) {
		bpf_ringbuf_discard(pid, 0);
		return -EPERM;
	}
	*pid = bpf_get_current_pid_tgid() >> 32;
	bpf_ringbuf_submit(pid, 0);
	return -ERESTARTNOINTR;
}
