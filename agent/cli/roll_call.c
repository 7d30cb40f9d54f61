/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/cli/roll_call.h"

#include <getopt.h>
#include <sys/socket.h>

#include "agent/cli/author.h"
#include "agent/cli/cli.h"
#include "agent/confine/confine.h"
#include "agent/paths/paths.h"
#include "agent/ship/sink_process.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/spawn.h"
#include "base/strings.h"
#include "evidence/event_time.h"
#include "evidence/kafka_topic.h"
#include "sinks/follow.h"

#define DEFAULT_SINCE_NS (900 * NS_PER_SECOND)
#define SEND_PATIENCE_MS 60000

/* NULL for what is no node's name, or one too many. */
static json_t *node_of(struct roll_call *call, const char *name)
{
	if (!json_object_get(call->nodes, name) && note_check_name(name, NULL) == 0 &&
	    json_object_size(call->nodes) < ROLL_CALL_NODES_MAX)
		json_object_set_new(call->nodes, name, json_pack("{ss}", "node", name));
	return json_object_get(call->nodes, name);
}

int roll_call_take_option(struct roll_call *call, int option, struct error *err)
{
	_cleanup_(trust_free) struct trust roster = {};

	if (option == 'F')
		call->fleet = optarg;
	if (option == 'C')
		call->config_path = optarg;
	if (option == 'S' &&
	    event_time_parse(optarg, clock_ns(CLOCK_REALTIME), &call->since_ns) < 0)
		return error_set(err, EINVAL, "--since takes a time, or an age such as 15m");
	if (option == 'R' && author_read_keys(optarg, &roster, err) < 0)
		return -EINVAL;
	for (size_t i = 0; i < roster.count; i++) {
		const struct note_key *key = &roster.keys[i].key;

		node_of(call, key->name);
		json_object_set_new(call->listed, key->name, json_true());
		buffer_printf(&call->roster, "%s\n", note_key_format(key).text);
	}
	return 0;
}

int roll_call_prepare(struct roll_call *call, struct error *err)
{
	const struct fleet_config *fleet = &call->config.fleet;
	int r = config_load(call->config_path, &call->config, err);
	const char *path = call->config.path ?: CONFIG_DEFAULT_PATH;

	if (r < 0)
		return r;
	if (!fleet->sink)
		return error_set(err, EINVAL,
		                 "%s has no `fleet.orders`; name a file that has with --config",
		                 path);
	if (strcmp(fleet->name, call->fleet) != 0)
		return error_set(err, EINVAL, "%s is for the fleet '%s', not for '%s'", path,
		                 fleet->name, call->fleet);
	return 0;
}

int roll_call_start(struct roll_call *call, const struct buffer *order, struct error *err)
{
	const struct fleet_config *fleet = &call->config.fleet;
	struct topic_name topic = kafka_topic_of(fleet->sink->config->topic, "");
	_cleanup_free_ char *path = xasprintf("%s/" SINK_PROGRAM, paths_lib_dir()),
			    *id = xasprintf("%u", geteuid() ?: HELPER_FIRST_ID + getpid());
	Corpoclaw__FollowJob job = CORPOCLAW__FOLLOW_JOB__INIT;
	_cleanup_close_ int theirs = -1;
	int r = spawn_socket_pair(SOCK_STREAM, &call->channel.fd, &theirs);

	r = r
	            ?: spawn_program(path,
	                             (const char *[]){ SINK_PROGRAM, FOLLOW_ARGUMENT, id, NULL },
	                             &theirs, 1, getenv("CORPOCLAW_DEBUG"));
	if (r < 0)
		return error_errno(err, r, "cannot start %s", path);
	closep(&theirs);
	call->child = r;
	call->channel.receive_max = FOLLOW_NEWS_MAX;
	job.source = fleet->sink->config;
	job.topic = topic.text;
	call->since_ns = call->since_ns ?: clock_ns(CLOCK_REALTIME) - DEFAULT_SINCE_NS;
	job.since_ns = call->since_ns;
	job.roster = call->roster.data ?: "";
	job.log = true;
	job.order_topic = fleet->order_topic;
	if (order)
		job.order = message_bytes(order->data);
	/* If it stops listening, its news say why. */
	channel_send(&call->channel, &job.base);
	channel_flush(&call->channel, SEND_PATIENCE_MS);
	return 0;
}

int roll_call_listen(struct roll_call *call, uint64_t deadline_ns, roll_call_hear *hear,
                     void *context, struct error *err)
{
	_cleanup_message_ Corpoclaw__FollowNews *news = NULL;
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	json_t *node;
	int r;

	if (now >= deadline_ns)
		return -EAGAIN;
	r = channel_receive(&call->channel, &corpoclaw__follow_news__descriptor,
	                    (int)MIN((deadline_ns - now) / NS_PER_MS + 1, 1000), (void *)&news);
	if (r < 0)
		return r == -EAGAIN ? 0 : error_set(err, r, "the process that talks to Kafka died");
	if (news->type_case == CORPOCLAW__FOLLOW_NEWS__TYPE_FAILURE) {
		r = error_set(err, EREMOTEIO, "%s", news->failure);
		sink_hide_secrets(call->config.fleet.sink->config, err->message);
		return r;
	}
	call->published |= news->type_case == CORPOCLAW__FOLLOW_NEWS__TYPE_PUBLISHED;
	call->caught_up |= news->type_case == CORPOCLAW__FOLLOW_NEWS__TYPE_CAUGHT_UP;
	node = news->type_case == CORPOCLAW__FOLLOW_NEWS__TYPE_NODE ? node_of(call, news->node)
	                                                            : NULL;
	if (node && news->event && news->event->type_case == CORPOCLAW__EVENT__TYPE_ADMIN)
		hear(context, node, news->event, news->vouched || !call->roster.size);
	return 0;
}

json_t *roll_call_list(const struct roll_call *call)
{
	_cleanup_free_ const char **names = NULL;
	json_t *list = json_array(), *node;
	const char *name;
	size_t count = 0;

	json_object_foreach(call->nodes, name, node)
		*ARRAY_PUSH(names, count) = name;
	if (count)
		qsort((void *)names, count, sizeof(*names), strings_compare);
	for (size_t i = 0; i < count; i++)
		json_array_append(list, json_object_get(call->nodes, names[i]));
	return list;
}

void roll_call_warn(const struct roll_call *call)
{
	if (!call->roster.size)
		cli_fail(0, "without --roster, nothing shows that these words are the nodes' own");
}

void roll_call_free(struct roll_call *call)
{
	buffer_free(&call->roster);
	json_decref(call->listed);
	confine_end_child(&call->child);
	channel_close(&call->channel);
	config_free(&call->config);
	json_decref(call->nodes);
}
