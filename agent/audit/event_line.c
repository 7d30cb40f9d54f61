/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/audit/event_line.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "evidence/checkpoint.h"
#include "evidence/event_json.h"
#include "evidence/event_time.h"

/* Quoted where needed, so that what a workload chose cannot pass for further words of ours. */
static void put_value(struct buffer *out, const void *bytes, size_t size)
{
	_cleanup_buffer_ struct buffer text = {};

	text_escape(&text, bytes, size);
	if (text.size && !strpbrk(text.data, " \"")) {
		buffer_append(out, text.data, text.size);
		return;
	}
	buffer_append(out, "\"", 1);
	for (const char *at = text.data; *at; at++) {
		if (*at == '"')
			buffer_append(out, "\\", 1);
		buffer_append(out, at, 1);
	}
	buffer_append(out, "\"", 1);
}

/* These two add nothing for an empty value. */
static void put_bytes(struct buffer *out, const char *label, ProtobufCBinaryData bytes)
{
	if (!bytes.len)
		return;
	buffer_printf(out, " %s", label);
	put_value(out, bytes.data, bytes.len);
}

static void put(struct buffer *out, const char *label, const char *text)
{
	put_bytes(out, label, (ProtobufCBinaryData){ strlen(text), (uint8_t *)text });
}

static void put_command(struct buffer *out, const ProtobufCBinaryData *argv, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		buffer_printf(out, i ? " " : " -- ");
		put_value(out, argv[i].data, argv[i].len);
	}
}

static void put_process(struct buffer *out, const char *label, const Corpoclaw__Process *process)
{
	if (!process)
		return;
	buffer_printf(out, " %s", label);
	put_value(out, process->name.data, process->name.len);
	buffer_printf(out, "[%u]", process->pid);
}

static void put_duration(struct buffer *out, uint64_t ns)
{
	buffer_printf(out, " after %.3fs", (double)ns / NS_PER_SECOND);
}

static void put_verdict(struct buffer *out, const Corpoclaw__Decision *decision)
{
	static const char *const words[] = { "", "allow", "audit", "deny", "kill" };

	if (decision && (size_t)decision->verdict < ARRAY_SIZE(words))
		put(out, "", words[decision->verdict]);
}

static void put_grounds(struct buffer *out, const Corpoclaw__Decision *decision)
{
	if (!decision || decision->verdict == CORPOCLAW__VERDICT__VERDICT_ALLOW)
		return;
	put(out, "reason=", decision->reason);
	put(out, "rule=", decision->rule);
}

static void put_start(struct buffer *out, const Corpoclaw__Event *event)
{
	const Corpoclaw__SandboxStart *start = event->start;

	put(out, "policy=", start->policy_name);
	put(out, "runtime=", start->runtime);
	put(out, "image=", start->image);
	put(out, "tenant=", event->tenant);
	put(out, "user=", event->user);
	put(out, "task=", event->task);
	if (event->origin_case) {
		put(out, "namespace=", event->in_pod->namespace_);
		put(out, "pod=", event->in_pod->pod);
	}
	put_command(out, start->argv, start->n_argv);
}

static void put_stop(struct buffer *out, const Corpoclaw__SandboxStop *stop)
{
	buffer_printf(out, " status=%d", stop->exit_status);
	put(out, "reason=", stop->reason);
	put_duration(out, stop->duration_ns);
	if (stop->workspace)
		put(out, "workspace=", stop->workspace->result);
	put(out, "error=", stop->error);
}

static void put_exec(struct buffer *out, const Corpoclaw__Exec *exec)
{
	put_bytes(out, "", exec->path);
	if (exec->process)
		buffer_printf(out, " pid=%u", exec->process->pid);
	put_process(out, "parent=", exec->n_lineage ? exec->lineage[0] : NULL);
	if (exec->argv_truncated)
		buffer_printf(out, " truncated");
	put_command(out, exec->argv, exec->n_argv);
}

static void put_dns(struct buffer *out, const Corpoclaw__Dns *dns)
{
	put_verdict(out, dns->decision);
	put(out, "", dns->name);
	put(out, "", dns->query_type);
	put(out, "", dns->result);
	for (size_t i = 0; i < dns->n_addresses; i++)
		put(out, "", dns->addresses[i]);
	put_grounds(out, dns->decision);
}

static void put_connection(struct buffer *out, const Corpoclaw__Connection *connection)
{
	put_verdict(out, connection->decision);
	put(out, "", connection->state);
	put(out, "", connection->protocol);
	put(out, "", connection->inbound ? "from" : "");
	put(out, "", connection->address);
	buffer_printf(out, " port=%u", connection->port);
	put(out, "name=", connection->name);
	put(out, "target=", connection->target);
	put(out, "peer_sandbox=", connection->peer_sandbox);
	put(out, "peer_tenant=", connection->peer_tenant);
	put_bytes(out, "server_name=", connection->server_name);
	if (!strcmp(connection->state, "closed")) {
		buffer_printf(out, " sent=%" PRIu64 " received=%" PRIu64, connection->bytes_sent,
		              connection->bytes_received);
		put_duration(out, connection->duration_ns);
	}
	put_grounds(out, connection->decision);
}

static void put_access(struct buffer *out, const Corpoclaw__Decision *decision,
                       const char *operation, ProtobufCBinaryData object,
                       const Corpoclaw__Process *process)
{
	put_verdict(out, decision);
	put(out, "", operation);
	put_bytes(out, "", object);
	put_process(out, "by=", process);
	put_grounds(out, decision);
}

static void put_kernel_access(struct buffer *out, const Corpoclaw__KernelAccess *access)
{
	put_access(out, access->decision, access->operation, access->subject, access->process);
}

static void put_kill(struct buffer *out, const Corpoclaw__Kill *kill)
{
	put(out, "", kill->attempt);
	put_process(out, "by=", kill->process);
	put(out, "actor=", kill->actor);
	put_grounds(out, kill->decision);
}

static void put_policy_change(struct buffer *out, const Corpoclaw__PolicyChange *change)
{
	put(out, "", change->policy_digest);
	put(out, "ended=", change->previous_phase);
	put(out, "phase=", change->phase);
	put(out, "actor=", change->actor);
	for (size_t i = 0; i < change->n_removed; i++)
		put(out, "-", change->removed[i]);
	for (size_t i = 0; i < change->n_added; i++)
		put(out, "+", change->added[i]);
	buffer_printf(out, " cut=%u", change->connections_cut);
}

static void put_checkpoint(struct buffer *out, const Corpoclaw__Checkpoint *event)
{
	struct checkpoint checkpoint;

	if (checkpoint_parse(event->note, &checkpoint, NULL) < 0)
		return;
	put(out, "", checkpoint.origin);
	buffer_printf(out, " size=%" PRIu64, checkpoint.size);
	if (checkpoint.hands_over)
		put(out, "next_key=", note_key_format(&checkpoint.next_key).text);
}

static void put_admin_action(struct buffer *out, const Corpoclaw__AdminAction *action)
{
	put(out, "", action->refused ? "refused" : "");
	put(out, "", action->action);
	put(out, "", action->subject);
	put(out, "", action->detail);
	put(out, "actor=", action->actor);
}

static void put_request(struct buffer *out, const Corpoclaw__BrokeredRequest *request)
{
	put_verdict(out, request->decision);
	put_bytes(out, "", request->method);
	put(out, "", request->name);
	put_bytes(out, "", request->path);
	buffer_printf(out, " status=%u sent=%" PRIu64 " received=%" PRIu64, request->status,
	              request->bytes_sent, request->bytes_received);
	put(out, "", request->redacted ? "redacted" : "");
	put(out, "approval=", request->approval_id);
	put_bytes(out, "detail=", request->detail);
	put_grounds(out, request->decision);
}

static void put_tool_call(struct buffer *out, const Corpoclaw__ToolCall *call)
{
	put(out, "", call->state);
	put(out, "", call->server);
	put_bytes(out, "", call->tool);
	put(out, "effect=", call->effect);
	put(out, "outcome=", call->outcome);
	put(out, "", call->redacted ? "redacted" : "");
	put(out, "approval=", call->approval_id);
	put_duration(out, call->latency_ns);
	put_grounds(out, call->decision);
}

static void put_approval(struct buffer *out, const Corpoclaw__Approval *approval)
{
	put(out, "", approval->state);
	put(out, "", approval->approval_id);
	put(out, "", approval->kind);
	put_bytes(out, "", approval->subject);
	put(out, "actor=", approval->actor);
}

static void put_credential_use(struct buffer *out, const Corpoclaw__CredentialUse *use)
{
	put_verdict(out, use->decision);
	put(out, "", use->action);
	put(out, "", use->kind);
	put(out, "", use->subject);
	put_bytes(out, "detail=", use->detail);
	put(out, "actor=", use->actor);
	put_grounds(out, use->decision);
}

static void put_detection(struct buffer *out, const Corpoclaw__Detection *detection)
{
	put(out, "", detection->response);
	put(out, "", detection->detector);
	put_bytes(out, "", detection->explanation);
	put_process(out, "by=", detection->process);
	put(out, "approval=", detection->approval_id);
}

static void put_attestation(struct buffer *out, const Corpoclaw__Attestation *attestation)
{
	put_verdict(out, attestation->decision);
	put(out, "", attestation->purpose);
	put(out, "", attestation->resource);
	put(out, "", attestation->platform);
	put(out, "measurement=", attestation->measurement);
	put(out, "", attestation->test_root ? "TEST-ROOT" : "");
	put(out, "", attestation->debug ? "DEBUG" : "");
	for (size_t i = 0; i < attestation->n_gpus; i++)
		put(out, "gpu=", attestation->gpus[i]);
	put_grounds(out, attestation->decision);
}

static void put_device_use(struct buffer *out, const Corpoclaw__DeviceUse *use)
{
	put(out, "", use->action);
	put(out, "", use->address);
	put(out, "", use->model);
	put(out, "driver=", use->driver);
	put(out, "detail=", use->detail);
}

static void put_details(struct buffer *out, const Corpoclaw__Event *event)
{
	switch (event->type_case) {
	case CORPOCLAW__EVENT__TYPE_START:
		put_start(out, event);
		break;
	case CORPOCLAW__EVENT__TYPE_STOP:
		put_stop(out, event->stop);
		break;
	case CORPOCLAW__EVENT__TYPE_EXEC:
		put_exec(out, event->exec);
		break;
	case CORPOCLAW__EVENT__TYPE_DNS:
		put_dns(out, event->dns);
		break;
	case CORPOCLAW__EVENT__TYPE_CONNECTION:
		put_connection(out, event->connection);
		break;
	case CORPOCLAW__EVENT__TYPE_FILE:
		put_access(out, event->file->decision, event->file->operation, event->file->path,
		           event->file->process);
		break;
	case CORPOCLAW__EVENT__TYPE_MODULE:
		put_kernel_access(out, event->module);
		break;
	case CORPOCLAW__EVENT__TYPE_KILL:
		put_kill(out, event->kill);
		break;
	case CORPOCLAW__EVENT__TYPE_POLICY:
		put_policy_change(out, event->policy);
		break;
	case CORPOCLAW__EVENT__TYPE_LOSS:
		buffer_printf(out, " count=%" PRIu64, event->loss->count);
		put(out, "source=", event->loss->source);
		break;
	case CORPOCLAW__EVENT__TYPE_AGENT:
		put(out, "", event->agent->action);
		put(out, "", event->agent->detail);
		put(out, "actor=", event->agent->actor);
		break;
	case CORPOCLAW__EVENT__TYPE_CHECKPOINT:
		put_checkpoint(out, event->checkpoint);
		break;
	case CORPOCLAW__EVENT__TYPE_ADMIN:
		put_admin_action(out, event->admin);
		break;
	case CORPOCLAW__EVENT__TYPE_REQUEST:
		put_request(out, event->request);
		break;
	case CORPOCLAW__EVENT__TYPE_TOOL:
		put_tool_call(out, event->tool);
		break;
	case CORPOCLAW__EVENT__TYPE_APPROVAL:
		put_approval(out, event->approval);
		break;
	case CORPOCLAW__EVENT__TYPE_CREDENTIAL:
		put_credential_use(out, event->credential);
		break;
	case CORPOCLAW__EVENT__TYPE_TRAFFIC:
		put(out, "", event->traffic->name);
		buffer_printf(out, " sent=%" PRIu64 " so far", event->traffic->bytes_sent);
		break;
	case CORPOCLAW__EVENT__TYPE_DETECTION:
		put_detection(out, event->detection);
		break;
	case CORPOCLAW__EVENT__TYPE_ATTESTATION:
		put_attestation(out, event->attestation);
		break;
	case CORPOCLAW__EVENT__TYPE_DEVICE:
		put_device_use(out, event->device);
		break;
	default:
		buffer_printf(out, " (see --json)");
	}
}

void event_to_line(struct buffer *out, const Corpoclaw__Event *event)
{
	buffer_printf(out, "%s", event_time_format(event->time_ns, 3).text);
	put(out, "", *event->sandbox ? event->sandbox : "-");
	buffer_printf(out, " %-10s", event_type_name(event));
	if (event->observer == CORPOCLAW__OBSERVER__OBSERVER_GUEST)
		buffer_printf(out, " (guest)");
	put_details(out, event);
	if (event->shadow) {
		const Corpoclaw__Decision decision = { .verdict = event->shadow->verdict };

		buffer_printf(out, " | in shadow:");
		put_verdict(out, &decision);
		put(out, "rule=", event->shadow->rule);
	}
}
