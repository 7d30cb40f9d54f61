/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/author/answer.h"
#include "agent/cli/policy.h"
#include "base/text.h"
#include "policy-compiler/phases.h"

static const char usage[] =
	"Usage: corpoclaw policy explain FILE (--name HOST | --ip ADDR | --file PATH) "
	"[OPTION]...\n\n"
	"Says what a policy does with a connection or a file, and which rule decides.\n"
	"Nothing is resolved or sent. Exits with 0 whatever the verdict.\n\n"
	"  --name HOST      a client that looks HOST up and names it in its TLS hello\n"
	"  --ip ADDR        a connection to ADDR; with --name, the address that HOST gave\n"
	"  --port N         default: 443\n"
	"  --protocol P     tcp (default) or udp\n"
	"  --proxy          the client asks the policy's proxy for HOST or ADDR, with CONNECT\n"
	"  --inbound        with --port alone: a connection from the host to the sandbox\n"
	"  --narrowed       after the sandbox's egress has been narrowed\n"
	"  --phase NAME     in that phase; by default the one in which the command starts\n"
	"  --file PATH      reading PATH; ~ is $HOME, and a relative path is in the workspace\n"
	"  --write, --exec  writing it, or running it\n"
	"  --workspace DIR  default: the current folder\n" CEILING_USAGE POLICY_USAGE;

static const struct option options[] = {
	POLICY_OPTIONS,
	CEILING_OPTION,
	{ "name", required_argument, NULL, 'n' },
	{ "ip", required_argument, NULL, 'i' },
	{ "port", required_argument, NULL, 'p' },
	{ "protocol", required_argument, NULL, 't' },
	{ "proxy", no_argument, NULL, 'y' },
	{ "inbound", no_argument, NULL, 'b' },
	{ "narrowed", no_argument, NULL, 'N' },
	{ "phase", required_argument, NULL, 'S' },
	{ "file", required_argument, NULL, 'f' },
	{ "workspace", required_argument, NULL, 'W' },
	{ "write", no_argument, NULL, 'w' },
	{ "exec", no_argument, NULL, 'x' },
	{},
};

static void take_option(struct question *question, int option)
{
	switch (option) {
	case 'n':
		question->name = optarg;
		break;
	case 'i':
		question->ip = optarg;
		break;
	case 'p':
		question->port = optarg;
		break;
	case 't':
		question->protocol = optarg;
		break;
	case 'y':
		question->proxy = true;
		break;
	case 'b':
		question->inbound = true;
		break;
	case 'N':
		question->narrowed = true;
		break;
	case 'f':
		question->file = optarg;
		break;
	case 'W':
		question->workspace = optarg;
		break;
	case 'w':
		question->write = true;
		break;
	default:
		question->exec = true;
	}
}

static const char *usage_fault(const struct question *question)
{
	bool outbound = question->name || question->ip, flow = outbound || question->inbound;

	if (question->inbound && (outbound || !question->port))
		return "--inbound goes with --port, and not with --name or --ip";
	if (question->proxy && (!question->name == !question->ip || question->protocol))
		return "--proxy goes with either --name or --ip, and not with --protocol";
	if (!flow && !question->file)
		return "say what to explain: --name HOST, --ip ADDR or --file PATH";
	if (question->file && (flow || question->port || question->protocol))
		return "--file does not go with --name, --ip, --port or --protocol";
	if (flow && (question->write || question->exec || question->workspace))
		return "--write, --exec and --workspace go with --file";
	return NULL;
}

static void print_answer(const struct answer *answer, const struct policy_phase *phase, bool json)
{
	/* `audit` lets the flow pass, and scripts know three verdicts. */
	static const char *const verdicts[] = {
		[ACTION_ALLOW] = "allow",
		[ACTION_AUDIT] = "allow",
		[ACTION_DENY] = "deny",
		[ACTION_KILL] = "kill",
	};
	_cleanup_free_ char *rule = text_escaped(answer->rule.data);
	_cleanup_free_ char *ceiling = text_escaped(answer->ceiling ?: "");
	_cleanup_free_ char *budget = text_escaped(answer->budget.data ?: "");
	bool audit = answer->action == ACTION_AUDIT;

	if (json) {
		cli_print_json(json_pack(
			"{s:s, s:o, s:o, s:o, s:b, s:o, s:o, s:b, s:o, s:s*}", "verdict",
			verdicts[answer->action], "rule", policy_json_text(answer->rule.data),
			"file", policy_json_text(answer->place.file), "line",
			answer->place.file ? json_integer(answer->place.line) : json_null(),
			"audit", audit, "suggestion", policy_json_text(answer->suggestion.data),
			"ceiling", policy_json_text(answer->ceiling), "brokered", answer->brokered,
			"upload", policy_json_text(answer->budget.data), "phase",
			phase ? phase->name : NULL));
		return;
	}
	printf("%s%s\nrule: %s\n", verdicts[answer->action],
	       audit ? " (logged as a violation)" : "", rule);
	if (phase)
		printf("phase: %s\n", phase->name);
	if (answer->brokered)
		printf("through the broker, which judges each request; its host cannot be reached "
		       "directly\n");
	if (*budget)
		printf("%s\n", budget);
	if (answer->suggestion.size)
		printf("under egress.allow, this would cover it:\n  %s\n", answer->suggestion.data);
	if (answer->ceiling)
		printf("but the ceiling %s does not allow that\n", ceiling);
}

int command_policy_explain(int argc, char **argv)
{
	static const struct cli_parser parser = { .usage = usage, .options = options };
	_cleanup_(policy_freep) struct policy *policy = NULL;
	_cleanup_(answer_free) struct answer answer = {};
	struct policy_request request = {};
	struct question question = {};
	const char *phase = NULL;
	struct error err;
	int option, stage;

	while ((option = policy_request_next(&request, &parser, argc, argv)) != -1) {
		if (option == 'S')
			phase = optarg;
		else
			take_option(&question, option);
	}
	if (usage_fault(&question))
		return cli_fail(EXIT_BAD_INPUT, "%s", usage_fault(&question));
	if (policy_request_load(&request, &policy) < 0)
		return EXIT_BAD_INPUT;
	stage = phase ? policy_find_phase(policy, phase, &err) : policy_command_stage(policy);
	if (stage < 0 || (question.file ? answer_file : answer_flow)(policy_stage(policy, stage),
	                                                             &question, &answer, &err) < 0)
		return cli_fail(EXIT_BAD_INPUT, "%s", err.message);
	print_answer(&answer, policy_own_phase(policy_stage(policy, stage)), request.json);
	return EXIT_SUCCESS;
}
