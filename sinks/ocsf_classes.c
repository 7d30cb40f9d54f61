/* SPDX-License-Identifier: Apache-2.0 */
/* The OCSF class of each type of event, and where its own fields go. */
#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>

#include "base/buffer.h"
#include "sinks/ocsf_broker.h"
#include "sinks/ocsf_hardware.h"
#include "sinks/ocsf_parts.h"

static json_t *take_file(struct ocsf_draft *draft, const char *field)
{
	json_t *path = ocsf_take(draft, field);
	const char *text = json_string_value(path) ?: "", *slash = strrchr(text, '/');

	return json_pack("{ss si so*}", "name", slash ? slash + 1 : text, "type_id", 0, "path",
	                 path);
}

static void append_shell_word(struct buffer *line, const char *word)
{
	const char *at = word;

	while (isalnum((unsigned char)*at) || (*at && strchr("%+,-./:=@_", *at)))
		at++;
	if (*word && !*at) {
		buffer_append(line, word, at - word);
		return;
	}
	buffer_append(line, "'", 1);
	for (; (at = strchr(word, '\'')); word = at + 1) {
		buffer_append(line, word, at - word);
		buffer_append(line, "'\\''", 4);
	}
	buffer_printf(line, "%s'", word);
}

/* Quoted as for a shell, so that no argument can pose as two. */
static void map_command_line(struct ocsf_draft *draft)
{
	json_auto_t *argv = ocsf_take(draft, "argv");
	_cleanup_buffer_ struct buffer line = {};

	for (size_t i = 0; i < json_array_size(argv); i++) {
		buffer_append(&line, " ", i > 0);
		append_shell_word(&line, json_string_value(json_array_get(argv, i)));
	}
	if (argv)
		ocsf_put(draft, "process.cmd_line", json_stringn(line.data, line.size));
}

/* Beside the mechanisms, as a plain list: detection rules cannot look into a list of objects. */
static void list_weakened_rules(struct ocsf_draft *draft)
{
	const json_t *mechanisms = json_object_get(draft->rest, "mechanisms");
	json_auto_t *weakened = json_array();

	for (size_t i = 0; i < json_array_size(mechanisms); i++) {
		const json_t *mechanism = json_array_get(mechanisms, i);

		if (json_string_length(json_object_get(mechanism, "limitation")))
			json_array_append(weakened, json_object_get(mechanism, "rule"));
	}
	if (json_array_size(weakened))
		json_object_set(draft->rest, "weakened", weakened);
}

static void map_policy_in_force(struct ocsf_draft *draft)
{
	ocsf_move(draft, "policy_digest", "policy.uid");
	ocsf_move(draft, "policy_name", "policy.name");
}

static void map_start(struct ocsf_draft *draft)
{
	ocsf_put_activity(draft, 1, "Launch");
	ocsf_put(draft, "process.uid", ocsf_sandbox_id(draft));
	map_command_line(draft);
	ocsf_move(draft, "workspace", "process.working_directory");
	ocsf_put(draft, "device.container.uid", ocsf_sandbox_id(draft));
	ocsf_move(draft, "runtime", "device.container.runtime");
	if (*ocsf_text(draft, "image_digest")) {
		ocsf_move(draft, "image_digest", "device.container.image.uid");
		ocsf_move(draft, "image", "device.container.image.name");
	}
	map_policy_in_force(draft);
	list_weakened_rules(draft);
}

static void map_stop(struct ocsf_draft *draft)
{
	ocsf_put_activity(draft, 2, "Terminate");
	ocsf_put(draft, "process.uid", ocsf_sandbox_id(draft));
	ocsf_move(draft, "exit_status", "exit_code");
	ocsf_move(draft, "error", "status_detail");
	ocsf_map_duration(draft);
	map_policy_in_force(draft);
}

static void map_exec(struct ocsf_draft *draft)
{
	const json_t *parent = json_array_get(json_object_get(draft->rest, "lineage"), 0);

	ocsf_put_activity(draft, 1, "Launch");
	ocsf_put_enum(draft, "launch_type", 3, "Exec");
	ocsf_put(draft, "process.pid", json_integer(0));
	ocsf_map_process(draft, "process");
	ocsf_put(draft, "actor.process", ocsf_process_of(parent));
	ocsf_put(draft, "process.file", take_file(draft, "path"));
	map_command_line(draft);
}

static void map_dns(struct ocsf_draft *draft)
{
	json_auto_t *addresses = ocsf_take(draft, "addresses");
	json_auto_t *answers = json_array();
	const char *result = ocsf_text(draft, "result");

	ocsf_put_activity(draft, 6, "Traffic");
	ocsf_put(draft, "src_endpoint.uid", ocsf_sandbox_id(draft));
	ocsf_put(draft, "query.hostname", ocsf_take_text(draft, "name"));
	ocsf_move(draft, "query_type", "query.type");
	for (size_t i = 0; i < json_array_size(addresses); i++)
		json_array_append_new(answers,
		                      json_pack("{sO}", "rdata", json_array_get(addresses, i)));
	if (addresses)
		ocsf_put(draft, "answers", json_incref(answers));
	if (!strcmp(result, "nxdomain"))
		ocsf_put_enum(draft, "rcode", 3, "NXDomain");
	else if (!strcmp(result, "failed"))
		ocsf_put_enum(draft, "rcode", 2, "ServError");
	else
		ocsf_put_enum(draft, "rcode", 0, "NoError");
}

/* What is no address or port stays unmapped, since a SIEM would refuse the whole event for it. */
static json_t *take_address(struct ocsf_draft *draft)
{
	const char *text = ocsf_text(draft, "address");
	struct in6_addr binary;

	if (inet_pton(AF_INET, text, &binary) != 1 && inet_pton(AF_INET6, text, &binary) != 1)
		return NULL;
	return ocsf_take(draft, "address");
}

static void map_connection(struct ocsf_draft *draft)
{
	static const struct ocsf_activity states[] = {
		{ "open", 1, "Open" }, { "closed", 2, "Close" }, { "refused", 5, "Refuse" }, {}
	};
	json_auto_t *direction = ocsf_take(draft, "inbound");
	bool inbound = json_is_true(direction);
	json_t *near = json_pack("{so so*}", "uid", ocsf_sandbox_id(draft), "port",
	                         ocsf_take_port(draft, inbound ? "port" : "source_port"));
	json_t *far = json_pack("{so* so*}", "ip", take_address(draft), "hostname",
	                        ocsf_take(draft, "name"));

	if (json_object_size(far))
		json_object_set_new(far, "port",
		                    ocsf_take_port(draft, inbound ? "source_port" : "port"));
	else
		json_decref(TAKE_PTR(far));
	ocsf_map_activity(draft, "state", states);
	ocsf_map_process(draft, "actor.process");
	ocsf_put(draft, "src_endpoint", inbound ? far : near);
	ocsf_put(draft, "dst_endpoint", inbound ? near : far);
	ocsf_put_enum(draft, "connection_info.direction", inbound ? 1 : 2,
	              inbound ? "Inbound" : "Outbound");
	ocsf_move(draft, "protocol", "connection_info.protocol_name");
	/* OCSF's "out" is from the source to the destination; our "sent" is from the sandbox. */
	ocsf_move(draft, inbound ? "bytes_received" : "bytes_sent", "traffic.bytes_out");
	ocsf_move(draft, inbound ? "bytes_sent" : "bytes_received", "traffic.bytes_in");
	if (*ocsf_text(draft, "server_name"))
		ocsf_put(draft, "tls.version", json_string("unknown"));
	ocsf_move(draft, "server_name", "tls.sni");
	ocsf_map_duration(draft);
}

/* The bytes stay unmapped: in `traffic` they would be summed with those of the connections. */
static void map_traffic(struct ocsf_draft *draft)
{
	ocsf_put_activity(draft, 6, "Traffic");
	ocsf_put(draft, "src_endpoint.uid", ocsf_sandbox_id(draft));
	ocsf_move(draft, "name", "dst_endpoint.name");
}

static void map_file(struct ocsf_draft *draft)
{
	static const struct ocsf_activity operations[] = {
		{ "open", 14, "Open" }, { "change", 3, "Update" }, { "delete", 4, "Delete" }, {}
	};

	ocsf_map_activity(draft, "operation", operations);
	ocsf_map_process(draft, "actor.process");
	ocsf_put(draft, "file", take_file(draft, "path"));
}

static void map_module(struct ocsf_draft *draft)
{
	if (!strcmp(ocsf_text(draft, "operation"), "delete_module"))
		ocsf_put_activity(draft, 2, "Unload");
	else
		ocsf_put_activity(draft, 1, "Load");
	ocsf_map_process(draft, "actor.process");
	ocsf_put(draft, "driver.file", take_file(draft, "subject"));
}

static void map_finding(struct ocsf_draft *draft, const char *title, const char *description)
{
	json_t *id = json_object_get(json_object_get(draft->out, "metadata"), "uid");

	ocsf_put_activity(draft, 1, "Create");
	ocsf_put_enum(draft, "status", 1, "New");
	ocsf_put(draft, "is_alert", json_true());
	ocsf_put(draft, "finding_info.uid", json_incref(id));
	ocsf_put(draft, "finding_info.title", json_string(title));
	ocsf_move(draft, description, "finding_info.desc");
	ocsf_map_process(draft, "actor.process");
}

static void map_kill(struct ocsf_draft *draft)
{
	map_finding(draft, "Sandbox killed", "attempt");
	ocsf_move(draft, "suggestion", "remediation.desc");
}

static void map_detection(struct ocsf_draft *draft)
{
	map_finding(draft, "Suspect behaviour in a sandbox", "explanation");
	ocsf_put(draft, "finding_info.analytic.name", ocsf_take_text(draft, "detector"));
	ocsf_put_enum(draft, "finding_info.analytic.type", 2, "Behavioral");
}

static void map_loss(struct ocsf_draft *draft)
{
	ocsf_put_activity(draft, 1, "General Error");
	ocsf_put(draft, "message", json_string("Events were lost"));
	ocsf_move(draft, "source", "status_code");
}

static void map_agent(struct ocsf_draft *draft)
{
	static const struct ocsf_activity actions[] = { { "start", 3, "Start" },
		                                        { "stop", 4, "Stop" },
		                                        {} };

	ocsf_map_activity(draft, "action", actions);
	ocsf_put(draft, "app", ocsf_product());
	ocsf_move(draft, "detail", "message");
}

static void map_policy(struct ocsf_draft *draft)
{
	ocsf_put_activity(draft, 3, "Update");
	ocsf_put(draft, "entity.uid", ocsf_take_text(draft, "previous_digest"));
	ocsf_put_enum(draft, "entity.type", 5, "Policy");
	ocsf_move(draft, "policy_digest", "entity_result.uid");
	ocsf_move(draft, "policy_name", "entity_result.name");
}

static void map_checkpoint(struct ocsf_draft *draft)
{
	bool hands_over = strstr(ocsf_text(draft, "note"), "\nnext-key ");

	ocsf_put_activity(draft, OCSF_OTHER, hands_over ? "Key Change" : "Checkpoint");
	ocsf_put(draft, "log_provider", json_string("CorpoClaw"));
	ocsf_move(draft, "note", "raw_data");
}

static void map_admin(struct ocsf_draft *draft)
{
	static const struct ocsf_activity actions[] = { { "erase", 4, "Delete" },
		                                        { "expire", 4, "Delete" },
		                                        {} };
	json_auto_t *refused = ocsf_take(draft, "refused");
	json_t *node = json_object_get(json_object_get(draft->out, "device"), "hostname");

	ocsf_map_activity(draft, "action", actions);
	ocsf_put(draft, "api.operation", ocsf_take_text(draft, "action"));
	ocsf_put(draft, "src_endpoint.hostname", json_incref(node));
	if (json_is_true(refused))
		ocsf_put_enum(draft, "status", 2, "Failure");
	else
		ocsf_put_enum(draft, "status", 1, "Success");
	if (*ocsf_text(draft, "subject"))
		ocsf_put(draft, "resources",
		         json_pack("[{so}]", "name", ocsf_take(draft, "subject")));
	ocsf_move(draft, "detail", "message");
}

const struct ocsf_class *ocsf_class_find(const char *type)
{
	static const struct ocsf_class classes[] = {
		{ "start", 1007, "Process Activity", map_start },
		{ "stop", 1007, "Process Activity", map_stop },
		{ "exec", 1007, "Process Activity", map_exec },
		{ "dns", 4003, "DNS Activity", map_dns },
		{ "connection", 4001, "Network Activity", map_connection },
		{ "traffic", 4001, "Network Activity", map_traffic },
		{ "file", 1001, "File System Activity", map_file },
		{ "module", 1002, "Kernel Extension Activity", map_module },
		{ "kill", 2004, "Detection Finding", map_kill },
		{ "loss", 6008, "Application Error", map_loss },
		{ "agent", 6002, "Application Lifecycle", map_agent },
		{ "policy", 3004, "Entity Management", map_policy },
		{ "checkpoint", 1008, "Event Log Activity", map_checkpoint },
		{ "admin", 6003, "API Activity", map_admin },
		{ "request", 4002, "HTTP Activity", ocsf_map_request },
		{ "tool", 6003, "API Activity", ocsf_map_tool },
		{ "approval", 3004, "Entity Management", ocsf_map_approval },
		{ "credential", 3004, "Entity Management", ocsf_map_credential },
		{ "detection", 2004, "Detection Finding", map_detection },
		{ "attestation", 3004, "Entity Management", ocsf_map_attestation },
		{ "device", 3004, "Entity Management", ocsf_map_device },
		{ NULL, 0, "Base Event", NULL },
	};
	const struct ocsf_class *class = classes;

	while (class->type && strcmp(class->type, type) != 0)
		class ++;
	return class;
}
