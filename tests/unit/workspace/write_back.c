/* SPDX-License-Identifier: Apache-2.0 */
#include <sys/mount.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include "tests/unit/workspace/bench.h"

BENCH_SUITE(workspace_write_back);

#define LISTING "find . -mindepth 1 -printf '%p %y %m %l\\n' | sort; grep -r '' . | sort"

Test(workspace_write_back, no_change_writes_nothing)
{
	on_host("put a; put d/b");
	cr_assert_str_eq(bench_run("cat a d/b >/dev/null; touch a; put d/b; put gone; rm gone"),
	                 "unchanged");
	cr_assert_eq(bench.outcome.report.size, 0);
	as_root("no test -e " STATE "/quarantine; is \"$(ls " STATE "/sandboxes/run1)\" ''");
}

Test(workspace_write_back, reading_records_no_access_time)
{
	bench_run("put f; touch -a -d @1 f; has f x; is $(stat -c %X f) 1");
}

Test(workspace_write_back, every_kind_of_change_arrives)
{
	on_host("for f in edit gone mode to-dir to-link dir/a/b to-file/x moved/in/f anew/old; do"
	        " put $f $f; done; ln -s edit link; ln -s edit link-to-file");
	as_root("mkdir -m 777 " DISK "/notes");
	bench_open();
	inside("put edit new; rm gone; chmod 750 mode; rm to-dir; put to-dir/x; ln -sf edit "
	       "to-link;"
	       "rm -r dir to-file; put to-file; rm link-to-file; put link-to-file; ln -sf mode "
	       "link;"
	       "perl -e 'rename(\"moved\", \"there\") or die $!'; put there/in/g;"
	       "rm -r anew; put anew/new; mkdir -m 1770 empty; put locked/f; chmod 555 locked;"
	       "(" LISTING ") >" DISK "/notes/listing");
	on_host("has edit edit; test -e gone");
	cr_assert_str_eq(bench_finish(WORKSPACE_WRITE_BACK), "written");
	cr_assert_eq(bench.outcome.report.size, 0, "%s", bench.outcome.report.data);
	on_host("(" LISTING ") | diff " DISK "/notes/listing -; is \"$(find . ! -uid 4242)\" ''");
}

Test(workspace_write_back, edits_on_both_sides_conflict_and_nothing_is_lost)
{
	on_host("for f in both we-delete they-delete same ours d/f e/f; do put $f old; done");
	bench_open();
	inside("for f in both they-delete ours added d/new; do put $f sandbox; done;"
	       "rm -r we-delete e; put same agreed");
	/* Neither the size nor the time gives the first edit away. */
	on_host("touch -r both stamp; put both mod; touch -r stamp both; put we-delete host;"
	        "rm -r they-delete d; put added host; put same agreed; put e/theirs; chmod 600 "
	        "ours");
	bench_finish(WORKSPACE_WRITE_BACK);
	cr_assert_eq(bench.outcome.conflicts, 5);
	assert_reported("conflict, the host's version stays: both\n");
	on_host("has both mod; has we-delete host; no test -e they-delete; has added host;"
	        "has ours sandbox; is $(stat -c %a ours) 600; is $(ls e) theirs");
	assert_kept("d/new", "conflict");
	assert_kept("same", "absent");

	cr_assert_eq(bench_restore((struct restore_options){}).conflicts, 5);
	on_host("has both mod");
	cr_assert_eq(bench_restore((struct restore_options){ .force = true }).open, 0);
	on_host("for f in both they-delete added d/new; do has $f sandbox; done; no test -e "
	        "we-delete");
}

Test(workspace_write_back, root_keeps_owners_and_gives_new_files_their_folders)
{
	as_root("put theirs; chown 11:12 theirs; mkdir d; chown 13:14 d");
	bench.user = (struct identity){};
	bench_run("put theirs new; put top; put d/e/f; ln -s f d/l");
	as_root("is \"$(stat -c %u:%g theirs top d/e d/e/f d/l | xargs)\""
	        " '11:12 4242:4242 13:14 13:14 13:14'");
}

Test(workspace_write_back, has_only_the_users_rights)
{
	as_root("put roots/f old");
	bench_run("put roots/f new; put roots/g; put mine");
	on_host("has roots/f old; no test -e roots/g; has mine x");
	assert_reported("not written (Permission denied): roots/f");
	assert_kept("roots/g", "pending");
}

Test(workspace_write_back, follows_no_symlink_that_the_host_puts_in_its_way)
{
	as_root("put ../outside/f old; chown -R 4242 ../outside");
	on_host("put d/f old; put file old; put e/f old");
	bench_open();
	inside("put d/f new; put d/g; put file new; rm e/f; ln -s " DISK "/outside planted");
	on_host("rm -r d e file; ln -s ../outside d; ln -s ../outside e; ln -s ../outside/f file");
	bench_finish(WORKSPACE_WRITE_BACK);
	bench_restore((struct restore_options){ .force = true });
	bench_run("rm planted; put planted/f new");
	on_host("has ../outside/f old; is $(ls -A ../outside) f; has planted/f new; has file new");
}

Test(workspace_write_back, nor_one_that_comes_and_goes_while_it_writes)
{
	pid_t parent = getpid(), racer;

	as_root("mkdir -m 777 ../outside");
	on_host("mkdir d");
	bench_open();
	inside("for i in $(seq 300); do mkdir d/$i; echo x >d/$i/f; done");
	on_host("ln -s ../outside swap");
	racer = fork();
	cr_assert_geq(racer, 0);
	if (racer == 0) {
		while (getppid() == parent)
			renameat2(AT_FDCWD, HOST "/d", AT_FDCWD, HOST "/swap", RENAME_EXCHANGE);
		_exit(EXIT_SUCCESS);
	}
	bench_finish(WORKSPACE_WRITE_BACK);
	kill(racer, SIGKILL);
	waitpid(racer, NULL, 0);
	on_host("is \"$(ls -A ../outside)\" ''; if [ -L d ]; then rm d; mv swap d; fi");
	cr_assert_eq(bench_restore((struct restore_options){}).open, 0);
	on_host("is $(find d -type f | wc -l) 300");
}

Test(workspace_write_back, does_not_write_through_a_hard_link)
{
	as_root("put ../outside old; chown 4242 ../outside; ln ../outside f");
	bench_run("put f new; chmod 777 f");
	on_host("has f new; has ../outside old; is $(stat -c %a ../outside) 644");
}

Test(workspace_write_back, sets_no_set_id_bit_and_makes_no_special_file)
{
	on_host("put was; chmod 4755 was; put untouched; chmod 4755 untouched; mkdir -m 2775 "
	        "shared");
	bench_run("put new; chmod 6755 new; put was edited; mkdir -m 2755 d; mkfifo fifo; mkdir "
	          "shared/d");
	on_host("is \"$(stat -c %a new was d untouched shared/d | xargs)\" '755 755 755 4755 2755';"
	        "no test -e fifo");
	assert_reported("fifos are not written back");
}

Test(workspace_write_back, keeps_the_hosts_attributes_and_the_workloads_times)
{
	char value[8] = {};

	on_host("put f old");
	cr_assert_eq(setxattr(HOST "/f", "user.note", "kept", 4, 0), 0);
	bench_run("put f new; touch -d @1500000000 f");
	on_host("is $(stat -c %Y f) 1500000000");
	getxattr(HOST "/f", "user.note", value, sizeof(value));
	cr_assert_str_eq(value, "kept");
}

Test(workspace_write_back, reaches_into_the_users_read_only_folders)
{
	on_host("put cache/a/f; put kept/f; chmod 555 cache/a cache kept");
	bench_run("chmod -R u+w cache; rm -r cache; chmod u+w kept; put kept/g; chmod u-w kept;"
	          "put sealed/f; chmod 0 sealed/f sealed");
	as_root("no test -e cache; has kept/g x; has sealed/f x;"
	        "is \"$(stat -c %a kept sealed sealed/f | xargs)\" '555 0 0'");
}

Test(workspace_write_back, holes_and_hard_links_cost_no_space)
{
	on_host("truncate -s 1T old");
	bench_open();
	inside("truncate -s 1T sparse; echo end >>sparse; head -c 8M /dev/urandom >0;"
	       "for i in $(seq 60); do ln 0 $i; done; rm old");
	bench_finish(WORKSPACE_QUARANTINE);
	as_root("test $(du -sm " STATE "/quarantine | cut -f1) -lt 12");
	cr_assert_eq(bench_restore((struct restore_options){}).open, 0);
	on_host("test $(du -sm . | cut -f1) -lt 12; is $(tail -c4 sparse) end; cmp 0 60; no test "
	        "-e old");
}

#define DESCEND(levels, step) "perl -e 'for (1.." levels ") { " step " chdir q(folder) or die } "

Test(workspace_write_back, paths_may_be_longer_than_path_max)
{
	bench_run(DESCEND("650", "mkdir q(folder);") "open F, q(>leaf) or die'");
	on_host(DESCEND("650", "") "-f q(leaf) or die'");
	bench_run("rm -r folder");
	on_host("is \"$(ls)\" ''");
}

Test(workspace_write_back, past_the_path_limit_the_rest_arrives_and_the_layer_is_kept)
{
	bench_run("put fine; perl -e 'for (1..100) { mkdir q(x)x200; chdir q(x)x200 or die }'");
	on_host("has fine x");
	assert_reported("paths longer than 16384 bytes");
	as_root("test -s " STATE "/quarantine/run1.raw/" LAYER_IMAGE);
}

#define ODD_NAMES                                                                                  \
	"for n in -rf 'a b' 'back\\x41' \"$(printf 'new\\nline')\" \"$(printf '\\033[2J\\377')\" " \
	"... $(printf %0255d 0); do "

Test(workspace_write_back, any_name_survives_quarantine_and_is_shown_escaped)
{
	bench_open();
	inside(ODD_NAMES "echo x >\"./$n\"; done");
	on_host("echo host >\"$(printf '\\033[2J\\377')\"");
	bench_finish(WORKSPACE_WRITE_BACK);
	assert_reported(": \\x1b[2J\\xff\n");
	bench_restore((struct restore_options){ .force = true });
	bench_open();
	inside(ODD_NAMES "has \"./$n\" x; echo y >\"./$n\"; done");
	bench_finish(WORKSPACE_QUARANTINE);
	bench_restore((struct restore_options){});
	on_host(ODD_NAMES "has \"./$n\" y; done");
}

Test(workspace_write_back, a_full_host_disk_leaves_the_old_file_and_keeps_the_new)
{
	cr_assert_eq(mount("small", HOST, "tmpfs", 0, "size=1m,uid=4242"), 0);
	on_host("put big old");
	bench_run("head -c 2M /dev/urandom >big; put small");
	on_host("has big old; is \"$(ls -A | xargs)\" 'big small'");
	assert_reported("No space left");
	cr_assert_eq(mount(NULL, HOST, NULL, MS_REMOUNT, "size=8m"), 0);
	cr_assert_eq(bench_restore((struct restore_options){}).open, 0);
	on_host("is $(stat -c %s big) 2097152");
}

Test(workspace_write_back, a_discarded_run_leaves_nothing)
{
	bench_open();
	inside("put f");
	cr_assert_str_eq(bench_finish(WORKSPACE_DISCARD), "discarded");
	as_root("no test -e f; no test -e " STATE "/quarantine");
}
