/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/cli/run_audit.h"

#include <sys/random.h>
#include <unistd.h>

#include "agent/cli/cli.h"
#include "agent/loader/policy_input.h"
#include "base/alloc.h"
#include "policy-compiler/values.h"

void run_audit_prepare(Corpoclaw__RunRequest *request, Corpoclaw__PolicyInput *input)
{
	/* With the network open, the caller's keys should at least be out of reach. */
	static char *baseline[] = { "sensitive-paths", NULL };
	uint32_t number = getpid();

	if (!*input->path && !input->n_profiles) {
		input->profiles = baseline;
		input->n_profiles = 1;
	}
	policy_input_add_as(input, "--audit",
	                    json_pack("{s{ss}}", "egress", "on_violation", "audit"));
	if (!*request->task && getrandom(&number, sizeof(number), 0))
		request->task = xasprintf("audit-%08x", number);
}

static void append_option(struct buffer *out, const char *option, const char *value)
{
	static const char plain[] = LOWER_CASE DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_./";
	const char *quote = value[strspn(value, plain)] ? "'" : "";

	buffer_printf(out, " %s %s", option, quote);
	for (; *value; value++)
		buffer_printf(out, "%.*s", *value == '\'' ? 4 : 1,
		              *value == '\'' ? "'\\''" : value);
	buffer_printf(out, "%s", quote);
}

void run_audit_say_next(const Corpoclaw__RunRequest *request)
{
	const Corpoclaw__PolicyInput *input = request->policy;
	bool is_root = geteuid() == 0 && !getenv("SUDO_UID");
	_cleanup_buffer_ struct buffer options = {};

	append_option(&options, "--task", request->task);
	for (size_t i = 0; i < input->n_profiles; i++)
		append_option(&options, "--profile", input->profiles[i]);
	if (*input->path)
		append_option(&options, "--policy", input->path);
	/* The shell would empty the base before it is read. */
	cli_fail(0,
	         "to turn this run into a policy%s:\n  %scorpoclaw policy learn%s >learned%s.yaml",
	         is_root ? "" : " (only root reads the log)", is_root ? "" : "sudo ", options.data,
	         strstr(input->path, "learned.yaml") ? "-more" : "");
}
