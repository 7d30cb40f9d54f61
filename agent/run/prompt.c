/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A workload can make the terminal type, by asking it for its title or clipboard, and can time a
 * question to meet a key that was meant for something else. So a yes is a code that it never sees.
 */
#include "agent/run/prompt.h"

#include <ctype.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <termios.h>

#include "agent/api/client.h"
#include "agent/run/terminal.h"
#include "base/alloc.h"
#include "base/fd.h"

#define CODE_LETTERS "abcdefghjkmpqrstuvwxyz"
#define CODE_LENGTH 4
#define GUESSES_MAX 3
#define HELD_MAX 4096

/*
 * Undoes what could hide or bend our words: an open sequence, held drawing, margins, other glyphs,
 * no wrapping. The colours are not the palette's, which the workload can set. Keys come plain.
 */
#define TAKE_SCREEN                                                                       \
	"\030\033\\\033[?2026l\0337\033[?69l\033[r\0338\033(B\017\033[4l\033[?7h\033[>0u" \
	"\033[0m\r\n\033[J\033[97;40m\033[38;2;255;255;255m\033[48;2;0;0;0m"
#define GIVE_SCREEN "\033[0m\033[<u\r\n"

enum outcome {
	UNDECIDED,
	ALLOW,
	REFUSE,
	MOOT,
};

struct typing {
	char code[CODE_LENGTH + 1];
	char line[CODE_LENGTH + 1];
	size_t length;
	unsigned int guesses;
	enum {
		PLAIN,
		AFTER_ESCAPE,
		IN_SEQUENCE
	} within;
};

static void show(const char *text)
{
	fd_write_all(STDOUT_FILENO, text, strlen(text));
}

/* Mouse, focus and arrow keys. */
static bool is_in_sequence(struct typing *typing, char key)
{
	if (key == '\033')
		typing->within = AFTER_ESCAPE;
	else if (typing->within == AFTER_ESCAPE && (key == '[' || key == 'O'))
		typing->within = IN_SEQUENCE;
	else if (typing->within == IN_SEQUENCE)
		typing->within = key >= ' ' && key < '@' ? IN_SEQUENCE : PLAIN;
	else {
		typing->within = PLAIN;
		return false;
	}
	return true;
}

static enum outcome take_line(struct typing *typing)
{
	typing->line[typing->length] = '\0';
	if (!strcmp(typing->line, typing->code))
		return ALLOW;
	if (!strcmp(typing->line, "n") || !strcmp(typing->line, "no") ||
	    (typing->length == CODE_LENGTH && ++typing->guesses == GUESSES_MAX))
		return REFUSE;
	for (; typing->length; typing->length--)
		show("\b \b");
	return UNDECIDED;
}

static enum outcome take_key(struct typing *typing, char key)
{
	if (key == CTRL('c'))
		return REFUSE;
	if (is_in_sequence(typing, key))
		return UNDECIDED;
	if (key == '\r' || key == '\n')
		return take_line(typing);
	if ((key == '\b' || key == '\177') && typing->length) {
		typing->length--;
		show("\b \b");
	} else if (isalpha((unsigned char)key) && typing->length < CODE_LENGTH) {
		typing->line[typing->length++] = (char)tolower((unsigned char)key);
		show((char[]){ key, '\0' });
	}
	return UNDECIDED;
}

static bool makes_moot(const Corpoclaw__Reply *reply, const Corpoclaw__Prompt *prompt)
{
	const Corpoclaw__Notice *notice =
		reply->type_case == CORPOCLAW__REPLY__TYPE_NOTICE ? reply->notice : NULL;

	return !notice || notice->final ||
	       (notice->prompt && !strcmp(notice->prompt->approval_id, prompt->approval_id));
}

/* A notice may have the workload's words in it, so none is shown beside the code. */
static enum outcome hold_reply(struct channel *supervisor, const Corpoclaw__Prompt *prompt,
                               struct held_replies *held)
{
	Corpoclaw__Reply *reply = NULL;
	int r = channel_receive(supervisor, &corpoclaw__reply__descriptor, 0, (void *)&reply);

	if (r < 0)
		return r == -EAGAIN ? UNDECIDED : MOOT;
	*ARRAY_PUSH(held->items, held->count) = reply;
	return makes_moot(reply, prompt) || held->count >= HELD_MAX ? MOOT : UNDECIDED;
}

/* It is only polled: the session takes the signal. */
static int watch_for_ending(void)
{
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGQUIT);
	sigaddset(&signals, SIGHUP);
	return signalfd(-1, &signals, SFD_CLOEXEC);
}

static enum outcome await_outcome(struct typing *typing, struct channel *supervisor,
                                  const Corpoclaw__Prompt *prompt, struct held_replies *held)
{
	_cleanup_close_ int signal_fd = watch_for_ending();
	enum outcome outcome = UNDECIDED;

	while (!outcome) {
		struct pollfd waits[] = { { signal_fd, POLLIN, 0 },
			                  { supervisor->fd, POLLIN, 0 },
			                  { STDIN_FILENO, POLLIN, 0 } };
		char key;

		if (TEMP_FAILURE_RETRY(poll(waits, ARRAY_SIZE(waits), -1)) < 0 || waits[0].revents)
			return MOOT;
		if (waits[1].revents)
			outcome = hold_reply(supervisor, prompt, held);
		else
			outcome = read(STDIN_FILENO, &key, 1) == 1 ? take_key(typing, key) : MOOT;
	}
	return outcome;
}

/* Through the agent, as `corpoclaw approve` does, so that the same people may answer. */
static void give_answer(const char *state_dir, const Corpoclaw__Prompt *prompt, bool allow)
{
	Corpoclaw__ApproveRequest approve = CORPOCLAW__APPROVE_REQUEST__INIT;
	_cleanup_(channel_close) struct channel channel = CHANNEL_INIT;
	Corpoclaw__Request request = CORPOCLAW__REQUEST__INIT;
	_cleanup_message_ Corpoclaw__Reply *reply = NULL;
	struct error err;

	approve.approval_id = prompt->approval_id;
	approve.answer = allow ? CORPOCLAW__APPROVAL_ANSWER__ANSWER_APPROVE
	                       : CORPOCLAW__APPROVAL_ANSWER__ANSWER_DENY;
	request.type_case = CORPOCLAW__REQUEST__TYPE_APPROVE;
	request.approve = &approve;
	if (client_call(state_dir, CLIENT_START_IF_LOG, &request, &channel, &reply, &err) < 0)
		terminal_say(err.message);
}

void prompt_ask(const char *state_dir, struct channel *supervisor, const Corpoclaw__Prompt *prompt,
                struct held_replies *held)
{
	_cleanup_free_ char *text = NULL;
	struct typing typing = {};
	enum outcome outcome;

	for (size_t i = held->taken; i < held->count; i++)
		if (makes_moot(held->items[i], prompt))
			return;
	for (size_t i = 0; i < CODE_LENGTH; i++)
		typing.code[i] = CODE_LETTERS[arc4random_uniform(strlen(CODE_LETTERS))];
	text = xasprintf(
		TAKE_SCREEN
		"corpoclaw: the sandbox asks for a destination that its policy does not list:\r\n"
		"  %s\r\n"
		"  to allow it for this run, type %s; to refuse, type no; then Enter: ",
		prompt->subject, typing.code);
	show(text);
	outcome = await_outcome(&typing, supervisor, prompt, held);
	show(GIVE_SCREEN);
	if (outcome != MOOT)
		give_answer(state_dir, prompt, outcome == ALLOW);
}

Corpoclaw__Reply *held_replies_take(struct held_replies *held)
{
	if (held->taken < held->count)
		return held->items[held->taken++];
	free((void *)held->items);
	*held = (struct held_replies){};
	return NULL;
}
