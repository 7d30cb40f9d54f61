/* SPDX-License-Identifier: Apache-2.0 */
/* What the guest says on its control stream, and what its silence means. All of it may be a lie. */
#include <poll.h>

#include <string.h>

#include "plugins/vm/sandbox.h"

#define LAST_WORDS_MS 200

static const char *const step_words[GUEST_STEP_COUNT] = {
#define X(constant, words) [constant] = (words),
	GUEST_STEPS(X)
#undef X
};

static int fail_with_console(struct corpoclaw_sandbox *sandbox, const char *what)
{
	struct error *err = &sandbox->failure;

	return jail_explain(&sandbox->vm.jail, error_set(err, EIO, "%s", what), err);
}

static bool has_ended(int pidfd, int patience_ms)
{
	return poll(&(struct pollfd){ .fd = pidfd, .events = POLLIN }, 1, patience_ms) > 0;
}

static int judge_silence(struct corpoclaw_sandbox *sandbox)
{
	struct error what;

	has_ended(sandbox->bridge.pidfd, LAST_WORDS_MS);
	if (bridge_ending(&sandbox->bridge) == -EBADMSG)
		return error_set(&sandbox->failure, EPROTO, "the guest sent a malformed frame");
	error_format(&what, 0, "%s %s",
	             has_ended(sandbox->vm.jail.pidfd, LAST_WORDS_MS) ? sandbox->vmm->program
	                                                              : "the guest's channel",
	             sandbox->control.started ? "ended before the command did"
	                                      : "ended before the command began");
	return fail_with_console(sandbox, what.message);
}

static int judge_message(struct corpoclaw_sandbox *sandbox)
{
	const struct init_message *message = &sandbox->control.incoming;
	struct error what;

	if (message->type == GUEST_FAILED && message->value < GUEST_STEP_COUNT) {
		error_format(&what, message->detail, "the guest cannot %s",
		             step_words[message->value]);
		return fail_with_console(sandbox, what.message);
	}
	if (sandbox->phase >= PHASE_REHEARSING)
		return control_judge(&sandbox->control, &sandbox->failure);
	if (message->type != GUEST_READY || sandbox->phase == PHASE_READY)
		return error_set(&sandbox->failure, EPROTO, "the guest spoke out of turn");
	if (message->value != GUEST_PROTOCOL_VERSION)
		return error_set(&sandbox->failure, EPROTO,
		                 "the guest speaks protocol %u, and this plugin %u", message->value,
		                 GUEST_PROTOCOL_VERSION);
	sandbox->phase = PHASE_READY;
	return -EAGAIN;
}

static int take(struct corpoclaw_sandbox *sandbox)
{
	int r;

	while (!(r = control_receive(&sandbox->control))) {
		r = judge_message(sandbox);
		if (r != -EAGAIN)
			return r;
	}
	if (r == -EPIPE || has_ended(sandbox->vm.jail.pidfd, 0))
		return judge_silence(sandbox);
	if (has_ended(sandbox->file_server, 0))
		return error_set(&sandbox->failure, EIO, "the guest's file server has ended");
	return r;
}

int hearing_check_alarm(struct corpoclaw_sandbox *sandbox, int result, struct error *err)
{
	const struct corpoclaw_spec *spec = sandbox->vm.spec;
	char path[PATH_MAX];

	if (!jail_take_alarm(&sandbox->vm.jail, path))
		return result;
	spec->report_vmm_open(spec->context, path);
	return error_set(err, EPERM, "%s tried to open %s, and was killed", sandbox->vmm->program,
	                 path);
}

void hearing_take(struct corpoclaw_sandbox *sandbox)
{
	if (sandbox->result == -EAGAIN)
		sandbox->result = hearing_check_alarm(sandbox, take(sandbox), &sandbox->failure);
}

int hearing_await_parked(struct corpoclaw_sandbox *sandbox, int timeout_ms)
{
	struct pollfd wait = { .fd = sandbox->control.fd, .events = POLLIN };
	int r;

	while ((r = control_receive(&sandbox->control)) == -EAGAIN)
		if (poll(&wait, 1, timeout_ms) == 0)
			return fail_with_console(sandbox,
			                         "the guest did not get ready for its snapshot");
	if (r < 0)
		return judge_silence(sandbox);
	if (sandbox->control.incoming.type == GUEST_PARKED)
		return 0;
	return judge_message(sandbox) < 0 && *sandbox->failure.message
	               ? -EIO
	               : error_set(&sandbox->failure, EPROTO, "the guest spoke out of turn");
}
