/* SPDX-License-Identifier: Apache-2.0 */
#include "tests/unit/audit/fixture.h"

#include <signal.h>
#include <string.h>
#include <sys/resource.h>

#include "agent/audit/encoder.h"
#include "base/fd.h"
#include "base/message.h"

char audit_state[64];
struct error audit_error;

void audit_setup(void)
{
	/* In memory where possible: these tests sync thousands of times. */
	snprintf(audit_state, sizeof(audit_state), "%s/corpoclaw-audit-XXXXXX",
	         access("/dev/shm", W_OK) ? "/tmp" : "/dev/shm");
	cr_assert(mkdtemp(audit_state));
}

void audit_teardown(void)
{
	file_remove_tree(AT_FDCWD, audit_state);
}

struct log *audit_open_log(uint64_t segment_size)
{
	struct log *log;

	assert_ok(log_open(audit_state, &log, &audit_error));
	log_set_segment_size(log, segment_size);
	return log;
}

Corpoclaw__Event *audit_event(const char *sandbox, const char *tenant, uint64_t mark)
{
	static Corpoclaw__Event event;
	static Corpoclaw__Loss loss;

	corpoclaw__event__init(&event);
	corpoclaw__loss__init(&loss);
	loss.count = mark;
	event.sandbox = (char *)sandbox;
	event.tenant = (char *)tenant;
	event.type_case = CORPOCLAW__EVENT__TYPE_LOSS;
	event.loss = &loss;
	return &event;
}

void audit_forge(struct chain *chain, const Corpoclaw__Event *event, struct buffer *out)
{
	_cleanup_(encoder_free) struct encoder encoder = {};
	_cleanup_buffer_ struct buffer packed = {};
	struct event_outline outline;

	message_pack(&event->base, &packed);
	cr_assert(event_outline_read(&outline, buffer_field(&packed)));
	encoder_add(&encoder, chain, &outline, out);
}

void audit_fill_log(uint64_t count, uint64_t segment_size)
{
	static const char *const tenants[] = { "blue", "", "amber" };
	struct log *log = audit_open_log(segment_size);
	int r = 0;

	for (uint64_t i = 0; !r && i < count; i++)
		r = log_append(log, audit_event("box", tenants[i % 3], i + 1), &audit_error);
	assert_ok(r);
	log_close(log);
}

struct audit_outcome audit_verify(void)
{
	_cleanup_(log_reader_closep) struct log_reader *reader = NULL;
	struct audit_outcome outcome = {
		.result = log_reader_open(audit_state, LOG_FROM_FIRST_RECORD, &reader, &audit_error)
	};
	const struct log_record *record;

	if (outcome.result < 0)
		return outcome;
	while ((outcome.result = log_reader_next(reader, &record, &audit_error)) > 0)
		outcome.good_records++;
	if (outcome.result == 0)
		outcome.torn_size = log_reader_torn_size(reader);
	return outcome;
}

void audit_assert_intact(uint64_t records)
{
	struct audit_outcome outcome = audit_verify();

	assert_ok(outcome.result);
	cr_assert_eq(outcome.good_records, records);
	cr_assert_eq(outcome.torn_size, 0);
}

const char *audit_segment_path(uint64_t first)
{
	static char path[128];

	snprintf(path, sizeof(path), "%s/log/%s", audit_state, segment_name(first).text);
	return path;
}

void audit_write_file(const char *path, const void *data, size_t size)
{
	_cleanup_close_ int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);

	if (fd_write_all(fd, data, size) < 0)
		cr_assert_fail("cannot write %s", path);
}

void audit_limit_file_size(uint64_t size)
{
	signal(SIGXFSZ, SIG_IGN);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ size, RLIM_INFINITY });
}
