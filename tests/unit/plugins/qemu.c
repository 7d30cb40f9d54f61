/* SPDX-License-Identifier: Apache-2.0 */
#include <criterion/criterion.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/fd.h"
#include "plugins/qemu/talk/command_line.h"
#include "plugins/qemu/talk/qmp.h"

#define GREETING "{\"QMP\": {\"version\": {\"qemu\": {\"minor\": 2, \"major\": 7}}}}\r\n"
#define DONE "{\"return\": {}}\r\n"
#define MIGRATION(status) "{\"event\": \"MIGRATION\", \"data\": {\"status\": \"" status "\"}}\r\n"
#define RESTORE GREETING MIGRATION("active") DONE MIGRATION("completed") DONE

enum {
	EMULATED = 1 << 0,
	WITH_DISKS = 1 << 1,
	SAVES = 1 << 2,
	RESTORES = 2 << 2,
	KINDS = 3 << 2,
};

/* Each text of the machine's is `text`. The caller frees the result. */
static char *command_line(unsigned int kind, const char *text)
{
	const struct corpoclaw_network network = { .tap = text, .mac = { 2, 0, 0, 0, 0xab, 1 } };
	const struct corpoclaw_machine machine = {
		.emulate = kind & EMULATED,
		.cpus = 3,
		.memory_bytes = UINT64_C(8) << 30,
		.kernel = text,
		.initramfs = text,
		.root_disk = kind & WITH_DISKS ? text : NULL,
		.own_disk = kind & WITH_DISKS ? text : NULL,
		.save_to = kind & SAVES ? text : NULL,
		.restore_from = kind & RESTORES ? text : NULL,
		.network = &network,
	};
	_cleanup_(strings_free) struct strings argv = {};
	struct buffer line = {};

	qemu_command_line(&machine, &(struct passthrough){}, &argv);
	for (size_t i = 0; i < argv.count; i++)
		buffer_printf(&line, "%s ", argv.items[i]);
	return buffer_take(&line);
}

Test(qemu, no_text_of_the_machines_reaches_the_command_line)
{
	static const char *const hostile[] = { "/a,share=on",    "/a\n-drive file=/etc/shadow",
		                               "json:{\"a\":1}", "-monitor",
		                               "%s%n",           "" };

	for (unsigned int kind = 0; kind < KINDS; kind++) {
		_cleanup_free_ char *plain = command_line(kind, "/plain");

		cr_assert_null(strstr(plain, "plain"));
		for (size_t i = 0; i < ARRAY_SIZE(hostile); i++) {
			_cleanup_free_ char *line = command_line(kind, hostile[i]);

			cr_assert_str_eq(line, plain);
		}
	}
}

Test(qemu, the_command_line_follows_the_machine)
{
	for (unsigned int kind = 0; kind < KINDS; kind++) {
		_cleanup_free_ char *line = command_line(kind, "/plain");
		const struct {
			const char *words;
			bool wanted;
		} checks[] = {
			{ " -S ", true },
			{ " -smp 3 -m 8192M ", true },
			{ "mac=02:00:00:00:ab:01,", true },
			{ " -accel kvm -cpu host ", !(kind & EMULATED) },
			{ "mitigations=off", (kind & EMULATED) && !(kind & RESTORES) },
			{ "/root-disk,read-only=on", kind & WITH_DISKS },
			{ "share=on", kind & SAVES },
			{ "share=off", kind & RESTORES },
			{ " -kernel ", !(kind & RESTORES) },
		};

		for (size_t i = 0; i < ARRAY_SIZE(checks); i++)
			cr_assert_eq(!!strstr(line, checks[i].words), checks[i].wanted, "%s in %s",
			             checks[i].words, line);
	}
}

/* Goes through a restore with a QEMU that says this, and then ends. */
static int hear(const char *said, size_t size, struct error *err)
{
	_cleanup_close_ int fd = memfd_create("qmp", 0);
	_cleanup_(qmp_free) struct qmp qmp = {
		.fd = fd, .deadline_ns = clock_ns(CLOCK_MONOTONIC) + 600 * NS_PER_SECOND
	};
	int version;

	if (fd_write_all(fd, said, size) < 0 || lseek(fd, 0, SEEK_SET) < 0)
		return -EIO;
	version = qmp_read_greeting(&qmp, err);
	return MIN(version, 0) ?: qmp_run(&qmp, "{}\n{}\n", -1, err) ?:
	       qmp_await_migration(&qmp, err) ?: version;
}

#define HEAR(said, err) hear(said, sizeof(said) - 1, err)

Test(qemu, events_may_come_between_answers)
{
	cr_assert_eq(HEAR(RESTORE, NULL), 702);
	cr_assert_eq(HEAR(GREETING DONE DONE "{\"event\": 1}\n" MIGRATION("completed"), NULL), 702);
}

Test(qemu, a_failure_is_explained_and_escaped)
{
	struct error err;

	cr_assert_eq(HEAR(GREETING "{\"error\": {\"desc\": \"no\\u001b[2J\"}}\n", &err),
	             -EREMOTEIO);
	cr_assert_str_eq(err.message, "QEMU refused: no\\x1b[2J");
	cr_assert_eq(HEAR(GREETING DONE DONE MIGRATION("failed"), NULL), -EREMOTEIO);
	cr_assert_eq(HEAR(GREETING DONE DONE MIGRATION("active"), NULL), -EPIPE);
	cr_assert_eq(HEAR(GREETING "[]\n", NULL), -EBADMSG);
	cr_assert_eq(HEAR(DONE, NULL), -EBADMSG);
}

Test(qemu, an_endless_line_and_silence_are_given_up_on)
{
	static char endless[2 * QMP_LINE_MAX];
	struct qmp qmp = { .deadline_ns = clock_ns(CLOCK_MONOTONIC) + 10 * NS_PER_MS };
	int pair[2];

	cr_assert_eq(hear(endless, sizeof(endless), NULL), -EMSGSIZE);
	cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, pair), 0);
	qmp.fd = pair[0];
	cr_assert_eq(qmp_read_greeting(&qmp, NULL), -ETIMEDOUT);
}

Test(qemu, a_damaged_conversation_passes_only_with_its_last_word)
{
	unsigned int seed = 1, passed = 0;

	for (size_t size = 0; size < strlen(RESTORE); size++)
		cr_assert_eq(hear(RESTORE, size, NULL), -EPIPE);
	for (int round = 0; round < 1000; round++) {
		char said[] = RESTORE;

		said[rand_r(&seed) % strlen(RESTORE)] = (char)(1 + rand_r(&seed) % 127);
		if (hear(said, strlen(RESTORE), NULL) < 0)
			continue;
		passed++;
		cr_assert_not_null(strstr(said, "\"completed\""));
	}
	cr_assert_gt(passed, 0);
}
