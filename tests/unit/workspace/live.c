/* SPDX-License-Identifier: Apache-2.0 */
#include <sys/mount.h>

#include "tests/unit/workspace/bench.h"

static void set_up(void)
{
	bench_set_up();
	bench.options.live = true;
}

TestSuite(workspace_live, .init = set_up, .fini = bench_tear_down);

Test(workspace_live, edits_pass_both_ways_at_once_under_the_users_name)
{
	static gid_t other_group = 77;

	bench.user.groups = &other_group;
	bench.user.group_count = 1;
	as_root("put roots; put grouped; chown 4242:77 grouped");
	bench_open();
	on_host("put theirs");
	inside("has theirs x; is $(stat -c %u:%g theirs) 700001:700001; put ours; put grouped new;"
	       "no sh -c 'echo >roots'");
	on_host("is $(stat -c %u:%g ours) 4242:4242");
	cr_assert_str_eq(bench_finish(WORKSPACE_DISCARD), "live");
	cr_assert_eq(bench.outcome.report.size, 0);
}

Test(workspace_live, root_works_as_the_folders_owner)
{
	bench.user = (struct identity){};
	bench_run("put f");
	on_host("is $(stat -c %u:%g f) 4242:4242");
}

Test(workspace_live, held_paths_that_exist_are_listed_for_protection)
{
	_cleanup_strings_ struct strings paths = {};
	_cleanup_buffer_ struct buffer text = {};

	on_host("git init -q; put env.sh; mkdir sub; ln -s ../env.sh sub/.envrc; put .vscode/a/b;"
	        "put p; put src/main.c; put other.yaml 'version: 1'");
	bench.options.policies = LIST("p");
	bench_open();
	strings_extend(&paths, workspace_protected(bench.workspace));
	strings_sort_unique(&paths);
	for (size_t i = 0; i < paths.count; i++)
		buffer_printf(&text, "%s ", paths.items[i]);
	cr_assert_str_eq(text.data,
	                 ".git/config .git/hooks .vscode env.sh other.yaml p sub/.envrc ");
}

Test(workspace_live, what_appeared_is_reported_and_set_id_bits_are_removed)
{
	on_host("put .envrc; put old; chmod 4755 old; put x/tasks.json");
	bench_run("put a/.envrc; mv x .vscode; git init -q fresh; git init -q armed;"
	          "git -C armed config alias.x '!y'; put hidden/new; chmod 6755 hidden/new; chmod "
	          "0 hidden");
	assert_reported("(shell-config): a/.envrc\n");
	assert_reported("(editor-config): .vscode/tasks.json\n");
	assert_reported("(git-config): armed/.git/config\n");
	cr_assert(bench.outcome.report.data && !strstr(bench.outcome.report.data, "fresh") &&
	          !strstr(bench.outcome.report.data, ": .envrc"));
	as_root("is \"$(stat -c %a old hidden/new | xargs)\" '4755 755'");
}

Test(workspace_live, a_state_directory_inside_is_not_looked_into)
{
	on_host("put state/.envrc; put .envrc");
	bench.options.state_dir = HOST "/state";
	bench_open();
	cr_assert_str_eq(workspace_protected(bench.workspace)[0], ".envrc");
	cr_assert_null(workspace_protected(bench.workspace)[1]);
}

Test(workspace_live, recovery_removes_set_id_bits_too)
{
	bench_open();
	inside("put new; chmod 4755 new");
	bench_close();
	cr_assert_eq(workspace_recover(STATE, bench.sandbox_dir, bench.id, &bench.outcome, NULL),
	             0);
	on_host("is $(stat -c %a new) 755");
}

Test(workspace_live, a_filesystem_without_id_mapping_is_refused)
{
	cr_assert_eq(mount("ramfs", HOST, "ramfs", 0, NULL), 0);
	cr_assert_lt(bench_try_open(), 0);
	cr_assert(strstr(bench.err.message, "mode: staged"), "%s", bench.err.message);
}
