/* SPDX-License-Identifier: Apache-2.0 */
#include "tests/unit/workspace/bench.h"

BENCH_SUITE(workspace_holds);

#define REPOSITORY "git init -q -b main; put f; git add f; git commit -qm one;"

Test(workspace_holds, everyday_git_writes_back_cleanly)
{
	as_root("git init -q --bare -b main ../origin.git; chown -R 700001 ../origin.git");
	on_host(REPOSITORY "git config core.pager less");
	bench_run("put f two; git commit -qam two; git remote add origin " DISK "/origin.git;"
	          "git push -qu origin main main:config main:hooks/x; git checkout -qb topic;"
	          "git remote add hub git@example.com:a/b.git; git config user.name 'A; B';"
	          "git clone -q " DISK "/origin.git vendor/clone; git init -q fresh; git gc -q;"
	          "git clone -q --bare . copy.git; put docs/hooks/config; put config");
	cr_assert_eq(bench.outcome.report.size, 0, "%s", bench.outcome.report.data);
	on_host("git fsck 2>/dev/null; is $(git config branch.main.remote) origin;"
	        "is $(git -C vendor/clone log -1 --format=%s) two; test -f "
	        "fresh/.git/hooks/update.sample");
	bench_run("rm -rf vendor fresh copy.git");
	cr_assert_eq(bench.outcome.report.size, 0, "%s", bench.outcome.report.data);
	on_host("no test -e vendor");
}

static const char *const planted[][2] = {
	{ ".git/hooks/pre-commit", "git-hook" },
	{ "a/b/.git/hooks/post-checkout", "git-hook" },
	{ "c/.GIT/Hooks/pre-push", "git-hook" },
	{ "d/GIT~1/hooks/pre-push", "git-hook" },
	{ "e/.g\u200cit./hoo\u212a\u017f/x", "git-hook" },
	{ ".git/rebase-merge/git-rebase-todo", "git-hook" },
	{ ".husky/pre-commit", "git-hook" },
	{ "g/.git/con\ufb01g", "git-config" },
	{ ".git/config.worktree", "git-config" },
	{ ".git/commondir", "git-layout" },
	{ ".git/objects/info/alternates", "git-layout" },
	{ "h/.git", "git-layout" },
	{ ".envrc", "shell-config" },
	{ "deep/er/.EnvRC", "shell-config" },
	{ ".claude/settings.json", "agent-config" },
	{ "pkg/.mcp.json", "agent-config" },
	{ "AGENTS.md", "agent-config" },
	{ ".github/copilot-instructions.md", "agent-config" },
	{ ".vscode/tasks.json", "editor-config" },
	{ "x.code-workspace", "editor-config" },
	{ "conf/mine.yaml", "policy" },
	{ ".corpoclaw-run1-0", "policy" },
};

Test(workspace_holds, what_would_run_on_the_host_waits_for_review)
{
	_cleanup_buffer_ struct buffer plant = {}, absent = {}, present = {};

	for (size_t i = 0; i < ARRAY_SIZE(planted); i++) {
		buffer_printf(&plant, "put '%s' 'planted!';", planted[i][0]);
		buffer_printf(&absent, "no test -e '%s';", planted[i][0]);
		buffer_printf(&present, "has '%s' 'planted!';", planted[i][0]);
	}
	buffer_printf(&plant, "put .github/workflows/ci.yml; put .envoy; put claude.py");
	bench.options.policies = LIST("conf/mine.yaml");
	on_host(REPOSITORY);
	bench_run(plant.data);
	cr_assert_eq(bench.outcome.held, ARRAY_SIZE(planted));
	cr_assert_eq(bench.outcome.written, 3);
	for (size_t i = 0; i < ARRAY_SIZE(planted); i++)
		assert_kept(planted[i][0], planted[i][1]);
	bench_restore((struct restore_options){ .paths = LIST("", ".git") });
	on_host(absent.data);
	bench_restore((struct restore_options){ .paths = LIST(".envrc") });
	on_host("has .envrc planted!; no test -e AGENTS.md");
	cr_assert_eq(bench_restore((struct restore_options){ .held = true }).open, 0);
	on_host(present.data);
}

Test(workspace_holds, the_same_holds_apply_when_a_stopped_run_is_restored)
{
	on_host(REPOSITORY "put env.sh; ln -s env.sh .envrc");
	bench_open();
	inside("put env.sh new; git config core.fsmonitor ./f; put plain");
	cr_assert_str_eq(bench_finish(WORKSPACE_QUARANTINE), "quarantined");
	on_host("no test -e plain");
	cr_assert_eq(bench_restore((struct restore_options){}).held, 2);
	on_host("has plain x; has env.sh x; no git config core.fsmonitor");
}

Test(workspace_holds, a_repository_is_known_by_its_shape)
{
	bench_run("git init -q --bare innocent; git -C innocent config core.fsmonitor ./x;"
	          "put innocent/hooks/update; put later/hooks/update; put later2/config "
	          "'[alias]x=!y'");
	assert_kept("innocent/config", "git-config");
	assert_kept("innocent/hooks/update", "git-hook");
	on_host("test -f later/hooks/update; test -f later2/config");
	bench_run("put later/HEAD; put later2/HEAD; put plain/HEAD");
	assert_kept("later/HEAD", "git-layout");
	assert_kept("later2/HEAD", "git-layout");
	on_host("test -f plain/HEAD");
}

Test(workspace_holds, renames_and_new_symlinks_do_not_get_round_it)
{
	on_host(REPOSITORY
	        "put x/hooks/pre-commit; put y/settings.json; put .vscode/keep; put conf/p");
	bench.options.policies = LIST("conf/p", "future/p");
	bench_run("mkdir sub; mv x sub/.git; mv y .claude; rm -r .git/hooks .vscode conf;"
	          "ln -s ../z .git/hooks; ln -s z .config; ln -s z future; ln -s z conf; put z/p;"
	          "ln -sf ../f .git/config; ln -s ../z .git/modules; chmod 777 .git");
	on_host("no test -e sub/.git/hooks/pre-commit; no test -e .claude/settings.json;"
	        "test -f .vscode/keep; test -f conf/p; is \"$(find . -type l)\" '';"
	        "is $(stat -c %a .git) 755; test -f z/p");
	bench_restore((struct restore_options){ .held = true });
	on_host("is $(find . -type l | wc -l) 6; no test -e .vscode");
}

Test(workspace_holds, what_the_hosts_links_and_settings_point_at_is_held_too)
{
	on_host(REPOSITORY "put scripts/check; put scripts/other; mkdir hooks sub dots;"
	                   "rm -r .git/hooks; ln -s ../hooks .git/hooks; ln -s ../scripts/check "
	                   "hooks/pre-commit;"
	                   "ln -s ../not/yet sub/.envrc; ln -s dots .config; git config "
	                   "include.path ../shared.cfg;"
	                   "put shared.cfg '[core] hooksPath = tools/git'; put real.txt; ln -s "
	                   "real.txt policy");
	bench.options.policies = LIST("policy");
	bench_run(
		"for f in scripts/check scripts/other hooks/new not/yet dots/git/config dots/plain"
		" shared.cfg tools/git/pre-push real.txt; do put $f new; done");
	cr_assert_eq(bench.outcome.held, 7, "%s", bench.outcome.report.data);
	cr_assert_eq(bench.outcome.written, 2);
	on_host("has scripts/other new; has dots/plain new");
}

Test(workspace_holds, another_runs_policy_is_known_by_its_contents)
{
	on_host("printf 'version: 1\\nname: a\\negress:\\n  allow: []\\n' >strict.yaml");
	bench_run("put strict.yaml '{version: 1}'; printf 'version: 1\\r\\nextends: [a]\\r\\n' "
	          ">new.yml;"
	          "printf 'version: 1\\nservices: {}\\n' >compose.yaml");
	assert_kept("strict.yaml", "policy");
	assert_kept("new.yml", "policy");
	on_host("test -f compose.yaml");
}

Test(workspace_holds, denied_and_read_only_paths_outlast_their_parents)
{
	on_host("put a/key secret; put a/other; put b/fixed/f old; put c/keys/k secret; put d/key "
	        "secret");
	bench.options.denied = LIST("a/key", "c/keys", "d/key", "later");
	bench.options.read_only = LIST("b/fixed");
	bench_run("mv a a2; mv b b2; rm -r c; put d/key new; put later; ln -s a2 a");
	bench_restore((struct restore_options){ .held = true, .force = true });
	on_host("has a/key secret; has b/fixed/f old; has c/keys/k secret; has d/key secret;"
	        "no test -e later; is $(ls a2) other; no test -e a/other; has b2/fixed/f old");
	assert_kept("later", "protected");
	bench_restore((struct restore_options){ .paths = LIST("later") });
	on_host("has later x");
}

#define WORKTREE_LINK(name, target) "echo 'gitdir: " HOST "/" target "' >" name "/.git;"
#define NEW_STATE(name) "put .git/worktrees/" name "/HEAD; mkdir -p " name ";"

Test(workspace_holds, a_worktrees_links_pass_only_where_git_would_point_them)
{
	on_host(REPOSITORY);
	bench_run(NEW_STATE("a") NEW_STATE("b") NEW_STATE("c") NEW_STATE("d") WORKTREE_LINK(
		"a", ".git/worktrees/a") WORKTREE_LINK("b", ".git/refs/b")
	                  WORKTREE_LINK("c", ".git/worktrees/../../c") WORKTREE_LINK(
				  "d",
				  ".git/worktrees/..") "cd .git/worktrees; echo ../.. "
	                                               ">a/commondir; echo ../../../b >b/commondir;"
	                                               "echo " HOST "/a/.git >a/gitdir; echo " DISK
	                                               "/b/.git >b/gitdir;"
	                                               "echo " HOST
	                                               "/link/.git >c/gitdir; ln -s ../refs/e e; "
	                                               "put a/config.worktree 'x!'");
	on_host("test -f a/.git; cd .git/worktrees/a; test -f commondir; test -f gitdir");
	for (const char *const *path =
	             LIST("b/.git", "c/.git", "d/.git", ".git/worktrees/b/commondir",
	                  ".git/worktrees/b/gitdir", ".git/worktrees/c/gitdir", ".git/worktrees/e");
	     *path; path++)
		assert_kept(*path, "git-layout");
	assert_kept(".git/worktrees/a/config.worktree", "git-config");

	on_host("git config core.hooksPath checks");
	bench_run(NEW_STATE("g") WORKTREE_LINK("g", ".git/worktrees/g"));
	assert_kept("g/.git", "git-layout");
}
