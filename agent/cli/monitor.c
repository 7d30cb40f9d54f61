/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw metrics` and `corpoclaw health`. Neither starts an agent. */
#include <string.h>

#include "agent/cli/ask.h"
#include "agent/cli/cli.h"
#include "agent/cli/commands.h"
#include "base/text.h"
#include "evidence/event_json.h"

#define PATIENCE_MS 20000

static const struct cli_parser metrics_parser = {
	.usage =
		"Usage: corpoclaw metrics [--json]\n"
		"\n"
		"Prints the agent's metrics in Prometheus's text format. Exits with 1 if no agent\n"
		"answers.\n",
	.options = cli_json_option,
};

static const struct cli_parser health_parser = {
	.usage = "Usage: corpoclaw health [--json]\n"
		 "\n"
		 "Exits with 1, and says why, if no agent answers, the log cannot be written or\n"
		 "signed, or a sink is down or far behind.\n",
	.options = cli_json_option,
};

/* Not client_call(), which would wait for ever on an agent that is stuck. */
static int ask(Corpoclaw__Request *request, Corpoclaw__Reply **reply, struct error *err)
{
	_cleanup_(channel_close) struct channel channel = CHANNEL_INIT;
	int r = client_connect(cli_state_dir(), &channel, err);

	if (r < 0)
		return r;
	request->version = API_VERSION;
	channel_send(&channel, &request->base);
	r = channel_receive(&channel, &corpoclaw__reply__descriptor, PATIENCE_MS, (void *)reply);
	if (r < 0)
		return error_set(err, r, "the agent does not answer");
	if ((*reply)->type_case == CORPOCLAW__REPLY__TYPE_FAILURE)
		return error_set(err, EREMOTE, "%s", (*reply)->failure->message);
	return 0;
}

/* Each series, spelled with its labels as in the text, and its value. */
static json_t *metrics_to_json(char *text)
{
	json_t *object = json_object();
	char *rest = NULL;

	for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
		const char *blank = strrchr(line, ' ');

		if (*line != '#' && blank)
			json_object_setn_new(object, line, blank - line,
			                     json_loads(blank, JSON_DECODE_ANY, NULL));
	}
	return object;
}

int command_metrics(int argc, char **argv)
{
	Corpoclaw__MetricsRequest metrics = CORPOCLAW__METRICS_REQUEST__INIT;
	_cleanup_message_ Corpoclaw__Reply *reply = NULL;
	bool json = cli_only_json(&metrics_parser, argc, argv);
	struct error err;

	if (ask(AGENT_REQUEST(METRICS, .metrics = &metrics), &reply, &err) < 0)
		return cli_fail(EXIT_CHECK_FAILED, "%s", err.message);
	if (json)
		cli_print_json(metrics_to_json(reply->metrics));
	else
		fputs(reply->metrics, stdout);
	return EXIT_SUCCESS;
}

static int print_health(const Corpoclaw__Health *health, bool json)
{
	if (json) {
		json_t *object = json_pack("{s:b}", "ok", !health->n_problems);

		json_object_update_new(object, message_to_json(&health->base));
		if (!health->fleet)
			json_object_del(object, "fleet");
		cli_print_json(object);
	} else if (!health->n_problems) {
		puts("ok");
	}
	for (size_t i = 0; !json && i < health->n_problems; i++)
		puts(health->problems[i]->message);
	return health->n_problems ? EXIT_CHECK_FAILED : EXIT_SUCCESS;
}

int command_health(int argc, char **argv)
{
	Corpoclaw__Problem problem = CORPOCLAW__PROBLEM__INIT, *problems = &problem;
	Corpoclaw__HealthRequest health = CORPOCLAW__HEALTH_REQUEST__INIT;
	Corpoclaw__Health absent = CORPOCLAW__HEALTH__INIT;
	_cleanup_message_ Corpoclaw__Reply *reply = NULL;
	bool json = cli_only_json(&health_parser, argc, argv);
	_cleanup_buffer_ struct buffer why = {};
	struct error err;

	if (ask(AGENT_REQUEST(HEALTH, .health = &health), &reply, &err) == 0)
		return print_health(reply->health, json);
	text_escape_message(&why, err.message);
	problem.check = "agent";
	problem.message = why.data;
	absent.problems = &problems;
	absent.n_problems = 1;
	return print_health(&absent, json);
}
