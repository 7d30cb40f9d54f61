/* SPDX-License-Identifier: Apache-2.0 */
#include <sys/mount.h>

#include "agent/workspace/template.h"
#include "tests/unit/workspace/bench.h"

BENCH_SUITE(workspace_stage);

Test(workspace_stage, the_copy_is_the_workloads_and_keeps_what_tools_rely_on)
{
	on_host("put d/f; ln d/f twin; ln -s d/f link; truncate -s 1T sparse; echo end >>sparse;"
	        "mkfifo fifo; chmod 4750 twin; touch -h -d @1500000000.5 d/f link d .");
	bench_open();
	on_host("put d/f edited; put late");
	inside("is \"$(find . -printf '%U:%G\\n' | sort -u)\" 700001:700001; has link x;"
	       "is \"$(stat -c %.1Y . d d/f link | sort -u)\" 1500000000.5; test twin -ef d/f;"
	       "is $(stat -c %a twin) 750; is $(tail -c4 sparse) end; no test -e fifo; no test -e "
	       "late");
	as_root("test $(du -sm " STATE "/sandboxes/run1/base | cut -f1) -lt 2");
}

Test(workspace_stage, what_the_user_cannot_read_is_left_out_and_reported)
{
	as_root("put open; put shut; put closed/f; chmod 600 shut; chmod 700 closed");
	bench_run("has open x; no test -e shut; no test -e closed/f");
	assert_reported("left out of the workspace (Permission denied): shut");
	assert_reported("left out of the workspace (Permission denied): closed");
	bench.user = (struct identity){};
	bench_run("has shut x; has closed/f x");
}

Test(workspace_stage, a_denied_file_enters_under_no_name)
{
	as_root("put ../home/.ssh/id secret; chown -R 4242 ../home");
	on_host("put .env secret; ln .env hard; put vault/a/k secret; ln vault/a/k hard2;"
	        "put real/token secret; ln -s real alias; put target secret; ln -s target soft;"
	        "ln ../home/.ssh/id hard3; put plain");
	bench_run("is $(grep -rl secret . | wc -l) 7");
	bench.options.denied = LIST(".env", "vault", "alias/token", "soft", (DISK "/home/.ssh"));
	bench_open();
	inside("test -f .env; test -d vault; is \"$(find . -type f -size +0)\" ./plain; rm -r ./*");
	as_root("no grep -r secret " STATE "/sandboxes/run2/base");
	bench_finish(WORKSPACE_WRITE_BACK);
	on_host("is $(grep -rl secret . | wc -l) 7; has soft secret; has alias/token secret;"
	        "no test -e plain");
}

Test(workspace_stage, kernel_filesystems_and_the_state_directory_stay_out)
{
	on_host("mkdir proc state data");
	cr_assert_eq(mount("proc", HOST "/proc", "proc", 0, NULL), 0);
	cr_assert_eq(mount(STATE, HOST "/state", NULL, MS_BIND, NULL), 0);
	cr_assert_eq(mount("data", HOST "/data", "tmpfs", 0, NULL), 0);
	on_host("put data/f");
	bench.user = (struct identity){};
	bench_run("is $(ls) data; has data/f x; put data/f new; put state/planted");
	assert_reported("(a kernel filesystem): proc");
	assert_kept("state/planted", "protected");
	as_root("has data/f new; no test -e state/planted");
}

Test(workspace_stage, some_folders_are_refused)
{
	static const char *const cases[][2] = {
		{ "/", "cannot be /" },
		{ "/proc/sys", "kernel filesystem" },
		{ STATE "/layers", "part of the state directory" },
		{ STATE "/keys", "part of the state directory" },
		{ STATE "/identity", "part of the state directory" },
		{ STATE "/kept/4242", "part of the state directory" },
		{ DISK "/shut", "Permission denied" },
		{ DISK "/link", "symbolic links" },
	};

	as_root("mkdir -m 700 ../shut; ln -s project ../link");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		bench.options.path = cases[i][0];
		cr_assert_lt(bench_try_open(), 0);
		cr_assert(strstr(bench.err.message, cases[i][1]), "%s", bench.err.message);
		bench_close();
	}
}

Test(workspace_stage, too_large_a_folder_is_refused_with_a_way_out)
{
	on_host("head -c 32M /dev/zero >big");
	cr_assert_eq(mount(NULL, BENCH, NULL, MS_REMOUNT, "size=56m"), 0);
	as_root("sync -f .");
	cr_assert_eq(bench_try_open(), -ENOSPC);
	cr_assert(strstr(bench.err.message, "mode: live"), "%s", bench.err.message);
}

Test(workspace_stage, the_layer_is_limited_and_a_full_one_still_writes_back)
{
	bench.layer_bytes = 16 << 20;
	bench_open();
	as_root("grep -q ' " BENCH "/layer rw,nosuid,nodev' /proc/self/mountinfo");
	inside("head -c 4M /dev/zero >fits; no sh -c 'head -c 16M /dev/zero >overflows'");
	bench_finish(WORKSPACE_WRITE_BACK);
	on_host("is $(stat -c %s fits) 4194304; test $(stat -c %s overflows) -lt 12582912");
}

Test(workspace_stage, templates_are_small_and_few)
{
	for (uint64_t i = 0; i <= TEMPLATES_MAX; i++) {
		bench.layer_bytes = i ? i * LAYER_MIN_BYTES : LAYER_DEFAULT_BYTES;
		bench_open();
		as_root("test $(du -sk " STATE "/sandboxes/run1 | cut -f1) -lt 2048");
		bench_close();
	}
	as_root("is $(ls " STATE "/layers | wc -l) 16");
	bench.layer_bytes = LAYER_MIN_BYTES - 1;
	cr_assert_eq(bench_try_open(), -ERANGE);
}
