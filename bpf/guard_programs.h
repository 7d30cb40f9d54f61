/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* exec.allow. A denied program needs no hook here, as it cannot even be opened. */
#pragma once

#include "bpf/marks.h"
#include "bpf/refuse.h"

#define PROT_EXEC 0x4
#define MAP_SHARED 0x1

static __always_inline int refuse_unlisted(struct sandbox *sandbox, struct file *file, __u8 type,
                                           __u8 action)
{
	report_file(sandbox,
	            &(struct file_mark){ .object = NO_RULE, .reason = REASON_UNLISTED_PROGRAM },
	            type, action, file);
	return -EPERM;
}

SEC("lsm/bprm_check_security")
int BPF_PROG(guard_exec, struct linux_binprm *program)
{
	struct sandbox *sandbox = sandbox_of_current();
	__u8 flags;

	if (!sandbox || (sandbox->init_started && !sandbox->unlisted_action))
		return 0;
	flags = first_flags_of_file(sandbox, program->file, FILE_INIT | FILE_PROGRAM);
	if (flags & FILE_INIT)
		sandbox->init_started = 1;
	if (!sandbox->init_started || flags)
		return 0;
	/* `sh script` would do the same. The hook runs again, for the interpreter. */
	if (program->buf[0] == '#' && program->buf[1] == '!')
		return 0;
	return refuse_unlisted(sandbox, program->file, EVENT_FILE_EXEC, sandbox->unlisted_action);
}

/*
 * A linker maps code privately. A JIT's memory is anonymous, or a file that it shares with a
 * second, writable mapping. Programs probe for plugins and carry on without them, so this never
 * kills.
 */
SEC("lsm/mmap_file")
int BPF_PROG(guard_mapping, struct file *file, unsigned long asked, unsigned long protection,
             unsigned long flags)
{
	struct sandbox *sandbox = protection & PROT_EXEC ? sandbox_of_current() : NULL;

	if (!sandbox || !sandbox->init_started || !sandbox->unlisted_action || !file ||
	    (flags & MAP_SHARED))
		return 0;
	if (first_flags_of_file(sandbox, file, FILE_INIT | FILE_PROGRAM | FILE_LIBRARY))
		return 0;
	return refuse_unlisted(sandbox, file, EVENT_FILE_LOAD, ACTION_DENY);
}
