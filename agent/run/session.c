/* SPDX-License-Identifier: Apache-2.0 */
/* Following a command from its request to its status. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include "agent/api/client.h"
#include "agent/run/session_state.h"
#include "agent/run/terminal.h"
#include "base/fd.h"
#include "base/status_line.h"

/* Otherwise the agent's socket could land on a descriptor that is relayed. */
static void open_missing_streams(void)
{
	for (int fd = 0; fd < STREAMS; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
			abort();
}

/* Until this, a signal ends the client, and the supervisor takes that as a hang-up. */
static void catch_signals(struct session *session)
{
	static const int caught[] = { SIGINT,  SIGTERM, SIGQUIT,  SIGUSR1,
		                      SIGUSR2, SIGHUP,  SIGWINCH, SIGCONT };
	sigset_t signals;

	sigemptyset(&signals);
	for (size_t i = 0; i < ARRAY_SIZE(caught); i++) {
		struct sigaction action;

		/* Under nohup, a hang-up stays ignored. */
		if (caught[i] != SIGHUP ||
		    (sigaction(SIGHUP, NULL, &action) == 0 && action.sa_handler != SIG_IGN))
			sigaddset(&signals, caught[i]);
	}
	sigprocmask(SIG_BLOCK, &signals, NULL);
	session->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);
	signal(SIGPIPE, SIG_IGN);
	/* In the background, a read from the terminal then ends the input, and does not stop us. */
	signal(SIGTTIN, SIG_IGN);
}

void session_send(struct session *session, Corpoclaw__Request request)
{
	request.version = API_VERSION;
	channel_send(&session->channel, &request.base);
}

void session_send_size(struct session *session, unsigned int narrower_by)
{
	Corpoclaw__Request request = CORPOCLAW__REQUEST__INIT;
	Corpoclaw__WindowSize size = terminal_size();

	size.columns -= MIN(size.columns, narrower_by);
	request.type_case = CORPOCLAW__REQUEST__TYPE_RESIZE;
	request.resize = &size;
	session_send(session, request);
}

static void on_signal(struct session *session)
{
	Corpoclaw__Request request = CORPOCLAW__REQUEST__INIT;
	struct signalfd_siginfo info;

	if (read(session->signal_fd, &info, sizeof(info)) != sizeof(info))
		return;
	session->interrupted |= info.ssi_signo == SIGINT && info.ssi_code == SI_KERNEL;
	if (info.ssi_signo == SIGHUP) {
		channel_flush(&session->channel, 0);
		shutdown(session->channel.fd, SHUT_WR);
		return;
	}
	if (info.ssi_signo != SIGWINCH && info.ssi_signo != SIGCONT) {
		request.type_case = CORPOCLAW__REQUEST__TYPE_SIGNAL;
		request.signal = info.ssi_signo;
		return session_send(session, request);
	}
	if (info.ssi_signo == SIGCONT)
		detaching_take_terminal(session);
	if (session->terminal)
		session_send_size(session, 0);
}

static void begin(struct session *session, const Corpoclaw__RunStarted *started)
{
	catch_signals(session);
	for (int fd = 0; fd < STREAMS; fd++)
		relay_init(&session->relays[fd], fd, channel_take_fd(&session->channel, fd));
	detaching_begin(session, started);
}

static int leave_detached(const Corpoclaw__RunStarted *started, struct error *err)
{
	if (!started->detachable)
		return error_set(err, EPROTO, "this agent is older than --detach; restart it");
	if (dprintf(STDOUT_FILENO, "%s\n", started->sandbox) < 0)
		return error_errno(err, errno, "sandbox %s runs, but its id cannot be written",
		                   started->sandbox);
	return EXIT_SUCCESS;
}

static void flush_output(struct session *session)
{
	for (int fd = STDOUT_FILENO; fd < STREAMS; fd++)
		relay_flush(&session->relays[fd]);
}

static void die_of(int number)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, number);
	raise(number);
	sigprocmask(SIG_UNBLOCK, &signals, NULL);
}

static int end(struct session *session, const Corpoclaw__RunEnded *ended, struct error *err)
{
	int lost;

	flush_output(session);
	terminal_restore();
	terminal_say(ended->report);
	/* So that the events are in the log when we return. */
	if (!ended->logged && geteuid() == 0)
		client_start_agent(session->state_dir, NULL);
	lost = session->relays[STDOUT_FILENO].error ?: session->relays[STDERR_FILENO].error;
	if (lost && (!ended->exit_status || ended->exit_status == 128 + SIGPIPE))
		return error_errno(err, lost, "cannot write the command's output");
	/* A shell stops its loop on Ctrl-C only if its child dies of it. */
	if (session->interrupted && ended->exit_status == 128 + SIGINT)
		die_of(SIGINT);
	return ended->exit_status;
}

static void ask(struct session *session, const Corpoclaw__Prompt *prompt)
{
	if (!prompt || prompt->closed || !session->terminal || session->detaching)
		return;
	prompt_ask(session->state_dir, &session->channel, prompt, &session->held);
	detaching_redraw(session);
}

/* -EAGAIN while the run goes on. */
static int on_reply(struct session *session, const Corpoclaw__Reply *reply, struct error *err)
{
	if (reply->type_case == CORPOCLAW__REPLY__TYPE_NOTICE && reply->notice->step) {
		status_line_begin(reply->notice->text);
		return -EAGAIN;
	}
	status_line_end();
	switch (reply->type_case) {
	case CORPOCLAW__REPLY__TYPE_STARTED:
		if (session->request->type_case == CORPOCLAW__REQUEST__TYPE_RUN &&
		    session->request->run->detach)
			return leave_detached(reply->started, err);
		begin(session, reply->started);
		return -EAGAIN;
	case CORPOCLAW__REPLY__TYPE_DETACHED:
		return detaching_finish(session, reply->detached, err);
	case CORPOCLAW__REPLY__TYPE_NOTICE:
		flush_output(session);
		if (reply->notice->final)
			terminal_reset_modes();
		terminal_say_in(reply->notice->final ? COLOUR_FATAL : COLOUR_NONE,
		                reply->notice->text);
		ask(session, reply->notice->prompt);
		return -EAGAIN;
	case CORPOCLAW__REPLY__TYPE_ENDED:
		return end(session, reply->ended, err);
	case CORPOCLAW__REPLY__TYPE_FAILURE:
		return error_set(err, EREMOTE, "%s", reply->failure->message);
	default:
		return -EAGAIN;
	}
}

static int serve(struct session *session, struct error *err)
{
	_cleanup_message_ Corpoclaw__Reply *reply = NULL;
	int timeout_ms = detaching_attend(session), redraw_ms = status_line_tick();
	struct pollfd waits[STREAMS + 2] = {
		[STREAMS] = { .fd = session->signal_fd, .events = POLLIN },
		[STREAMS + 1] = { .fd = session->channel.fd,
		                  .events = channel_events(&session->channel) },
	};
	int r;

	reply = held_replies_take(&session->held);
	if (reply)
		return on_reply(session, reply, err);
	for (int fd = 0; fd < STREAMS; fd++)
		waits[fd] = session->detaching ? (struct pollfd){ .fd = -1 }
		                               : relay_poll(&session->relays[fd]);
	if (poll(waits, ARRAY_SIZE(waits), redraw_ms < 0 ? timeout_ms : redraw_ms) < 0)
		return errno == EINTR ? -EAGAIN
		                      : error_errno(err, errno, "cannot wait for the sandbox");
	if (waits[STREAMS].revents)
		on_signal(session);
	/* The streams wait, since the supervisor may be saying that they are now another client's.
	 */
	if (!(waits[STREAMS + 1].revents & ~POLLOUT)) {
		for (int fd = STDOUT_FILENO; fd < STREAMS; fd++)
			if (waits[fd].revents)
				relay_step(&session->relays[fd]);
		if (waits[STDIN_FILENO].revents)
			detaching_step_input(session);
	}
	if (!waits[STREAMS + 1].revents)
		return -EAGAIN;

	channel_flush(&session->channel, 0);
	r = channel_receive(&session->channel, &corpoclaw__reply__descriptor, 0, (void *)&reply);
	if (r == -EAGAIN)
		return r;
	if (r < 0)
		return error_set(err, r,
		                 "the sandbox's supervisor died; the agent ends the sandbox and "
		                 "quarantines its changes");
	return on_reply(session, reply, err);
}

int session_follow(struct session *session, const char *state_dir, Corpoclaw__Request *request,
                   struct error *err)
{
	bool runs = request->type_case == CORPOCLAW__REQUEST__TYPE_RUN;
	_cleanup_message_ Corpoclaw__Reply *first = NULL;
	int r;

	open_missing_streams();
	for (int fd = 0; fd < STREAMS; fd++)
		relay_init(&session->relays[fd], fd, -1);
	session->state_dir = state_dir;
	session->request = request;
	if (runs)
		request->run->tell_steps = fd_takes_escapes(STDERR_FILENO);
	r = client_call(state_dir, runs ? CLIENT_START : CLIENT_START_IF_LOG, request,
	                &session->channel, &first, err)
	            ?: on_reply(session, first, err);
	while (r == -EAGAIN)
		r = serve(session, err);
	status_line_end();
	flush_output(session);
	terminal_restore();
	return r;
}
