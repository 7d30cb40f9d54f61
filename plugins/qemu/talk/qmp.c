/* SPDX-License-Identifier: Apache-2.0 */
#include "plugins/qemu/talk/qmp.h"

#include <poll.h>
#include <string.h>

#include "base/clock.h"
#include "base/packet.h"
#include "base/text.h"

void qmp_free(struct qmp *qmp)
{
	buffer_free(&qmp->input);
}

static int read_more(struct qmp *qmp, struct error *err)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	struct pollfd wait = { .fd = qmp->fd, .events = POLLIN };
	char data[4096];
	ssize_t size;

	if (qmp->input.size >= QMP_LINE_MAX)
		return error_set(err, EMSGSIZE, "QEMU sent a line of more than %u bytes",
		                 QMP_LINE_MAX);
	if (now >= qmp->deadline_ns ||
	    !TEMP_FAILURE_RETRY(poll(&wait, 1, (int)((qmp->deadline_ns - now) / NS_PER_MS))))
		return error_set(err, ETIMEDOUT, "QEMU did not answer in time");
	size = read(qmp->fd, data, MIN(sizeof(data), QMP_LINE_MAX - qmp->input.size));
	if (size <= 0)
		return error_set(err, EPIPE, "QEMU has ended");
	buffer_append(&qmp->input, data, size);
	return 0;
}

static int read_message(struct qmp *qmp, json_t **out, struct error *err)
{
	const char *end;

	while (!qmp->input.size || !(end = memchr(qmp->input.data, '\n', qmp->input.size))) {
		int r = read_more(qmp, err);

		if (r < 0)
			return r;
	}
	*out = json_loadb(qmp->input.data, end - qmp->input.data, 0, NULL);
	buffer_drop_front(&qmp->input, end + 1 - qmp->input.data);
	return json_is_object(*out) ? 0 : error_set(err, EBADMSG, "QEMU does not speak QMP");
}

static const char *text_at(const json_t *message, const char *outer, const char *inner)
{
	const json_t *value = json_object_get(message, outer);

	return json_string_value(inner ? json_object_get(value, inner) : value) ?: "";
}

/* 1 for a command that has succeeded, 0 for an event. `answer` may be NULL. */
static int take_message(struct qmp *qmp, json_t **answer, struct error *err)
{
	json_auto_t *message = NULL;
	_cleanup_free_ char *reason = NULL;
	int r = read_message(qmp, &message, err);
	const char *status = text_at(message, "data", "status");

	if (r < 0)
		return r;
	if (json_object_get(message, "error")) {
		reason = text_escaped(text_at(message, "error", "desc"));
		return error_set(err, EREMOTEIO, "QEMU refused: %s", reason);
	}
	if (strcmp(text_at(message, "event", NULL), "MIGRATION") != 0) {
		json_t *value = json_object_get(message, "return");

		if (answer)
			*answer = json_incref(value);
		return value != NULL;
	}
	if (!strcmp(status, "failed") || !strcmp(status, "cancelled"))
		return error_set(err, EREMOTEIO, "QEMU could not move the devices' state");
	qmp->migrated |= !strcmp(status, "completed");
	return 0;
}

int qmp_read_greeting(struct qmp *qmp, struct error *err)
{
	json_auto_t *message = NULL;
	int r = read_message(qmp, &message, err), major = 0, minor = 0;

	if (r < 0)
		return r;
	if (json_unpack(message, "{s{s{s{sisi}}}}", "QMP", "version", "qemu", "major", &major,
	                "minor", &minor) < 0 ||
	    (unsigned int)major > 999 || (unsigned int)minor > 99)
		return error_set(err, EBADMSG, "QEMU does not say which version it is");
	return 100 * major + minor;
}

int qmp_run(struct qmp *qmp, const char *commands, int fd, struct error *err)
{
	/* If it fails, QEMU is gone, and reading says so. */
	packet_send(qmp->fd, commands, strlen(commands), fd, 0);
	for (const char *end = strchr(commands, '\n'); end;) {
		int r = take_message(qmp, NULL, err);

		if (r < 0)
			return r;
		if (r)
			end = strchr(end + 1, '\n');
	}
	return 0;
}

int qmp_ask(struct qmp *qmp, const char *command, json_t **answer, struct error *err)
{
	int r = 0;

	packet_send(qmp->fd, command, strlen(command), -1, 0);
	while (!r)
		r = take_message(qmp, answer, err);
	return MIN(r, 0);
}

int qmp_await_migration(struct qmp *qmp, struct error *err)
{
	int r = 0;

	while (r >= 0 && !qmp->migrated)
		r = take_message(qmp, NULL, err);
	return MIN(r, 0);
}
