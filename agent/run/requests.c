/* SPDX-License-Identifier: Apache-2.0 */
/* The ways in which a session begins. */
#include "agent/run/session_state.h"
#include "agent/run/terminal.h"
#include "base/fd.h"

#define USUAL_ROWS 24
#define USUAL_COLUMNS 80

static struct session session = { .channel = CHANNEL_INIT, .signal_fd = -1 };

int session_use_keys(const char *keys, struct error *err)
{
	return detach_keys_parse(keys, &session.keys, err);
}

/* NULL unless `wanted`. */
static Corpoclaw__WindowSize *window(bool wanted)
{
	static Corpoclaw__WindowSize size;

	size = terminal_size();
	if (!isatty(STDOUT_FILENO)) {
		size.rows = USUAL_ROWS;
		size.columns = USUAL_COLUMNS;
	}
	session.terminal = wanted && terminal_is_ours();
	return wanted ? &size : NULL;
}

static int follow_run(const char *state_dir, Corpoclaw__RunRequest *run, struct error *err)
{
	Corpoclaw__Request request = CORPOCLAW__REQUEST__INIT;

	request.type_case = CORPOCLAW__REQUEST__TYPE_RUN;
	request.run = run;
	return session_follow(&session, state_dir, &request, err);
}

int session_run(const char *state_dir, Corpoclaw__RunRequest *run, struct error *err)
{
	run->terminal = window(terminal_is_ours());
	run->merge_output = fd_is_same_file(STDOUT_FILENO, STDERR_FILENO);
	return follow_run(state_dir, run, err);
}

int session_start_detached(const char *state_dir, Corpoclaw__RunRequest *run, bool terminal,
                           struct error *err)
{
	run->terminal = window(terminal || terminal_is_ours());
	run->merge_output = run->terminal != NULL;
	run->detachable = run->detach = true;
	return follow_run(state_dir, run, err);
}

int session_attach(const char *state_dir, Corpoclaw__AttachRequest *attach, struct error *err)
{
	Corpoclaw__Request request = CORPOCLAW__REQUEST__INIT;

	request.type_case = CORPOCLAW__REQUEST__TYPE_ATTACH;
	request.attach = attach;
	return session_follow(&session, state_dir, &request, err);
}

int session_exec(const char *state_dir, Corpoclaw__ExecRequest *exec, bool terminal,
                 struct error *err)
{
	Corpoclaw__Request request = CORPOCLAW__REQUEST__INIT;

	exec->terminal = window(terminal);
	exec->merge_output = fd_is_same_file(STDOUT_FILENO, STDERR_FILENO);
	request.type_case = CORPOCLAW__REQUEST__TYPE_EXEC;
	request.exec = exec;
	return session_follow(&session, state_dir, &request, err);
}

int session_wait(const char *state_dir, Corpoclaw__WaitRequest *wait, struct error *err)
{
	Corpoclaw__Request request = CORPOCLAW__REQUEST__INIT;

	request.type_case = CORPOCLAW__REQUEST__TYPE_WAIT;
	request.wait = wait;
	return session_follow(&session, state_dir, &request, err);
}
