/* SPDX-License-Identifier: Apache-2.0 */
/* `log verify --kafka`. The sinks' program reads and judges the topics, under seccomp. */
#include <signal.h>
#include <sys/socket.h>

#include "agent/cli/log_kafka.h"
#include "agent/confine/confine.h"
#include "agent/daemon/config.h"
#include "agent/paths/paths.h"
#include "agent/verify/verify.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/message.h"
#include "base/spawn.h"
#include "evidence/kafka_topic.h"
#include "policy-compiler/values.h"
#include "schemas/fleet.pb-c.h"
#include "sinks/fleet_check.h"
#include "sinks/protocol.h"

#define REPORT_MAX (1U << 30)

static const struct cli_parser parser = {
	.usage =
		"Usage: corpoclaw log verify --kafka HOST:PORT --topic TOPIC --key FILE "
		"[OPTION]...\n"
		"       corpoclaw log verify --kafka SINK --config FILE --key FILE [OPTION]...\n"
		"\n"
		"Checks each node's chain straight from Kafka, and names those that are silent, "
		"wiped,\n"
		"forked or not in the roster, or have a gap.\n"
		"\n"
		"  --key FILE          the roster: the nodes' public keys, one a line\n"
		"  --topic TOPIC       as the sink has it; with {tenant}, every tenant's topic\n"
		"  --config FILE       take the brokers, topic, TLS and SASL from that sink's "
		"entry\n"
		"  --tenant T          check this tenant's chains alone\n"
		"  --max-silence TIME  a node whose last checkpoint is older, say 5m, is silent\n"
		"  --late-start        accept a chain whose first records never came to the topic\n"
		"  --json              the result as one JSON object\n",
	.options = (const struct option[]){ { "kafka", required_argument, NULL, 'b' },
	                                    { "topic", required_argument, NULL, 'o' },
	                                    { "config", required_argument, NULL, 'c' },
	                                    { "key", required_argument, NULL, 'k' },
	                                    { "tenant", required_argument, NULL, 't' },
	                                    { "max-silence", required_argument, NULL, 's' },
	                                    { "late-start", no_argument, NULL, 'l' },
	                                    { "json", no_argument, NULL, 'j' },
	                                    {} },
};

struct request {
	Corpoclaw__FleetCheck check;
	Corpoclaw__SinkConfig source;
	struct verify_basis basis;
	struct buffer roster;
	struct config config;
	char *kafka, *topic, *config_path;
	bool json;
};

static void request_free(struct request *request)
{
	verify_basis_free(&request->basis);
	buffer_free(&request->roster);
	config_free(&request->config);
}

static int take_option(struct request *request, int option)
{
	struct error err;
	uint64_t ms;

	switch (option) {
	case 'b':
		request->kafka = optarg;
		break;
	case 'o':
		request->topic = optarg;
		break;
	case 'c':
		request->config_path = optarg;
		break;
	case 'k':
		if (verify_basis_add_key(&request->basis, optarg, &err) < 0)
			return cli_fail_in_file(EXIT_BAD_INPUT, &err);
		break;
	case 't':
		request->check.one_tenant = true;
		request->check.tenant = optarg;
		break;
	case 's':
		if (policy_parse_duration(optarg, &ms, &err) < 0)
			return cli_fail(EXIT_BAD_INPUT, "--max-silence: %s", err.message);
		request->check.max_silence_ns = MIN(ms, UINT64_MAX / NS_PER_MS) * NS_PER_MS;
		break;
	case 'l':
		request->check.late_start = true;
		break;
	default:
		request->json = true;
	}
	return 0;
}

static int take_sink(struct request *request)
{
	const Corpoclaw__SinkSettings *sink;
	struct error err;

	if (config_load(request->config_path, &request->config, &err) < 0)
		return cli_fail_in_file(EXIT_BAD_INPUT, &err);
	sink = sink_list_find(&request->config.sinks, request->kafka);
	if (!sink || strcmp(sink->config->type, "kafka") != 0)
		return cli_fail(EXIT_BAD_INPUT, "%s has no kafka sink named '%s'",
		                request->config_path, request->kafka);
	if (strcmp(sink->config->format, "protobuf") != 0 && !request->topic)
		return cli_fail(EXIT_BAD_INPUT,
		                "the sink '%s' sends %s, and only protobuf has the signed bytes",
		                request->kafka, sink->config->format);
	if (sink->n_tenants && !request->check.one_tenant && !request->topic &&
	    !kafka_topic_is_per_tenant(sink->config->topic))
		return cli_fail(EXIT_BAD_INPUT,
		                "the sink '%s' sends only some tenants; name one with --tenant",
		                request->kafka);
	request->source = *sink->config;
	return 0;
}

static int prepare(struct request *request, int argc, char **argv)
{
	const struct trust *trust = &request->basis.trust;

	for (int option; (option = cli_next_option(&parser, argc, argv)) >= 0;)
		if (take_option(request, option))
			return EXIT_BAD_INPUT;
	if (optind < argc)
		return cli_fail(EXIT_BAD_INPUT, "unexpected '%s'", argv[optind]);
	if (!request->kafka || !*request->kafka || (!request->topic && !request->config_path))
		return cli_fail(EXIT_BAD_INPUT, "--kafka takes brokers, with --topic, or a sink's "
		                                "name, with --config");
	if (!trust->count)
		return cli_fail(EXIT_BAD_INPUT, "--kafka needs the nodes' keys: --key FILE");
	request->source.address = request->kafka;
	if (request->config_path && take_sink(request))
		return EXIT_BAD_INPUT;
	request->source.topic = request->topic ?: request->source.topic;
	for (size_t i = 0; i < trust->count; i++)
		buffer_printf(&request->roster, "%s\n", note_key_format(&trust->keys[i].key).text);
	request->check.source = &request->source;
	request->check.roster = request->roster.data;
	return 0;
}

static int run_check(const Corpoclaw__FleetCheck *check, json_t **report, struct error *err)
{
	_cleanup_free_ char *path = xasprintf("%s/" SINK_PROGRAM, paths_lib_dir());
	const char *argv[] = { SINK_PROGRAM, FLEET_CHECK_ARGUMENT, NULL };
	_cleanup_buffer_ struct buffer packed = {}, reply = {};
	_cleanup_(confine_end_child) pid_t child = 0;
	_cleanup_close_ int ours = -1, theirs = -1;
	int r = spawn_socket_pair(SOCK_STREAM, &ours, &theirs);

	r = r ?: spawn_program(path, argv, &theirs, 1, getenv("CORPOCLAW_DEBUG"));
	if (r < 0)
		return error_errno(err, r, "cannot start %s", path);
	child = r;
	closep(&theirs);
	message_pack(&check->base, &packed);
	/* If it stops listening, its reply says why. */
	signal(SIGPIPE, SIG_IGN);
	fd_write_all(ours, packed.data, packed.size);
	signal(SIGPIPE, SIG_DFL);
	shutdown(ours, SHUT_WR);
	fd_read_all(ours, REPORT_MAX, &reply);
	*report = json_loadb(reply.data ?: "", reply.size, 0, NULL);
	if (json_is_boolean(json_object_get(*report, "ok")))
		return 0;
	return error_set(err, EIO, "%s",
	                 json_string_value(json_object_get(*report, "error"))
	                         ?: "the process that reads the topics died");
}

int command_log_verify_kafka(int argc, char **argv)
{
	_cleanup_(request_free) struct request request = { .check = CORPOCLAW__FLEET_CHECK__INIT,
		                                           .source = CORPOCLAW__SINK_CONFIG__INIT };
	json_auto_t *report = NULL;
	struct error err;

	if (prepare(&request, argc, argv))
		return EXIT_BAD_INPUT;
	if (run_check(&request.check, &report, &err) < 0)
		return cli_fail(EXIT_BAD_INPUT, "cannot read from Kafka: %s", err.message);
	if (request.json)
		cli_print_json(json_incref(report));
	else
		cli_print_fleet(report, request.check.max_silence_ns);
	return json_is_true(json_object_get(report, "ok")) ? EXIT_SUCCESS : EXIT_CHECK_FAILED;
}
