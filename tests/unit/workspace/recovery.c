/* SPDX-License-Identifier: Apache-2.0 */
/* Whenever the supervisor dies, recovery and a restore end in what an unbroken run would leave. */
#include <sched.h>
#include <sys/mount.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/file.h"
#include "tests/unit/workspace/bench.h"

BENCH_SUITE(workspace_recovery);

#define BEFORE "rm -rf * .envrc; put edit old; put gone; put dir/f old; put to-file/f; put to-dir"
#define WORK                                                                                \
	"put edit new; rm -r gone to-file to-dir; mv dir moved; put to-file; put to-dir/f;" \
	"ln -s edit link; put .envrc"
#define WHOLE "case $(cat edit) in old|new) ;; *) exit 1; esac; no test -e .envrc"
#define AFTER                                                                                  \
	"is \"$(find . -mindepth 1 -printf '%P:%m\\n' | sort | xargs)\" '.envrc:644 edit:644 " \
	"link:777 moved/f:644 moved:755 to-dir/f:644 to-dir:755 to-file:644'; has link new;"   \
	"has moved/f old"

/* Between two of these, nothing that outlives the process changes. */
static bool changes_a_file(uint64_t call)
{
	static const long calls[] = { SYS_unlinkat,  SYS_mkdirat, SYS_renameat2, SYS_renameat,
		                      SYS_symlinkat, SYS_linkat,  SYS_sendfile,  SYS_fchmod,
		                      SYS_fchown,    SYS_write };

	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		if ((uint64_t)calls[i] == call)
			return true;
	return false;
}

static void supervise(void)
{
	if (unshare(CLONE_NEWNS) < 0 || bench_try_open() < 0 ||
	    !bench_shell(VIEW, WORKLOAD_ID, WORK) || ptrace(PTRACE_TRACEME, 0, 0, 0) < 0)
		_exit(EXIT_FAILURE);
	raise(SIGSTOP);
	_exit(workspace_finish(bench.workspace, WORKSPACE_WRITE_BACK, &bench.outcome, NULL) < 0);
}

/* Stops a write-back ahead of that call. Returns its process, or 0 if it finished first. */
static pid_t stop_write_back(unsigned int calls)
{
	pid_t child = fork();
	int status;

	if (child == 0)
		supervise();
	cr_assert(waitpid(child, &status, 0) == child && WIFSTOPPED(status));
	ptrace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL);
	for (;;) {
		struct __ptrace_syscall_info call = {};

		ptrace(PTRACE_SYSCALL, child, 0, 0);
		cr_assert_eq(waitpid(child, &status, 0), child);
		if (!WIFSTOPPED(status)) {
			cr_assert_eq(status, 0);
			return 0;
		}
		ptrace(PTRACE_GET_SYSCALL_INFO, child, sizeof(call), &call);
		if (call.op == PTRACE_SYSCALL_INFO_ENTRY && changes_a_file(call.entry.nr) &&
		    !calls--)
			return child;
	}
}

/* What the layer has not flushed is lost: the image is swapped for a copy of it as it is now. */
static void cut_power_to_layer(void)
{
	cr_assert(bench_shell(bench.sandbox_dir, 0,
	                      "cp --sparse=always " LAYER_IMAGE " copy; mv copy " LAYER_IMAGE));
}

static void recover_and_check(void)
{
	on_host(WHOLE);
	cr_assert_eq(
		workspace_recover(STATE, bench.sandbox_dir, bench.id, &bench.outcome, &bench.err),
		0, "%s", bench.err.message);
	cr_assert_eq(file_remove_tree(AT_FDCWD, bench.sandbox_dir), 0);
	cr_assert_eq(bench_restore((struct restore_options){ .held = true }).open, 0);
	on_host(AFTER);
}

static void interrupt_everywhere(bool power_cut)
{
	unsigned int point = 0;

	bench.layer_bytes = 16 << 20;
	for (pid_t child = -1; child; point += power_cut ? 3 : 1) {
		on_host(BEFORE);
		bench_prepare();
		child = stop_write_back(point);
		if (child && power_cut)
			cut_power_to_layer();
		if (child) {
			kill(child, SIGKILL);
			waitpid(child, NULL, 0);
		}
		recover_and_check();
	}
	cr_assert_gt(point, 30);
}

Test(workspace_recovery, a_kill_at_any_point_loses_nothing)
{
	interrupt_everywhere(false);
}

Test(workspace_recovery, nor_does_the_loss_of_the_layers_cache)
{
	interrupt_everywhere(true);
}

Test(workspace_recovery, a_withheld_path_stays_protected)
{
	pid_t child;
	int status;

	bench_prepare();
	child = fork();
	if (child == 0)
		_exit(unshare(CLONE_NEWNS) < 0 || bench_try_open() < 0 ||
		      workspace_withhold(bench.workspace, "decoy") < 0 ||
		      !bench_shell(VIEW, WORKLOAD_ID, "put decoy; put honest"));
	cr_assert(waitpid(child, &status, 0) == child && status == 0);
	cr_assert_eq(workspace_recover(STATE, bench.sandbox_dir, bench.id, &bench.outcome, NULL),
	             0);
	assert_kept("decoy", "protected");
	assert_kept("honest", "pending");
}

Test(workspace_recovery, a_sandbox_without_a_workspace_has_nothing_to_recover)
{
	bench_prepare();
	cr_assert_eq(workspace_recover(STATE, bench.sandbox_dir, bench.id, &bench.outcome, NULL),
	             0);
	cr_assert_str_eq(bench.outcome.result, "unchanged");
}

Test(workspace_recovery, with_no_room_for_a_quarantine_the_layer_is_kept_for_later)
{
	bench_open();
	inside("head -c 16M /dev/urandom >big; sync -f big");
	as_root("sync -f " BENCH "/layer");
	cr_assert_eq(mount(NULL, BENCH, NULL, MS_REMOUNT, "size=28m"), 0);
	cr_assert_eq(workspace_finish(bench.workspace, WORKSPACE_QUARANTINE, &bench.outcome, NULL),
	             -ENOSPC);
	cr_assert(bench.outcome.raw_kept);
	bench_close();
	outcome_free(&bench.outcome);

	cr_assert_eq(mount(NULL, BENCH, NULL, MS_REMOUNT, "size=128m"), 0);
	cr_assert_eq(workspace_recover(STATE, STATE "/quarantine/run1.raw", "run1", &bench.outcome,
	                               NULL),
	             0);
	bench_restore((struct restore_options){});
	on_host("is $(stat -c %s big) 16777216");
}

Test(workspace_recovery, a_quarantine_is_its_users_alone)
{
	bench_open();
	inside("put f");
	bench_finish(WORKSPACE_QUARANTINE);
	CHECK_SHELL(STATE "/quarantine", USER_ID, "has run1/new/0 x");
	CHECK_SHELL(STATE "/quarantine", USER_ID + 1,
	            "no ls run1; no cat run1/new/0; no mkdir run2");
}
