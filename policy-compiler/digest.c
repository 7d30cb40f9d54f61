/* SPDX-License-Identifier: Apache-2.0 */
/*
 * SHA-256 over the canonical policy as a run of tagged fields. A field that is zero or absent is
 * left out, so adding one to the format keeps the digest of every policy that does not use it.
 */

/* The EVP interface would load OpenSSL's configuration and providers on each sandbox's start. */
#define OPENSSL_API_COMPAT 10101

#include <endian.h>
#include <openssl/sha.h>
#include <string.h>

#include "base/message.h"
#include "base/text.h"
#include "policy-compiler/baseline.h"
#include "policy-compiler/budgets.h"
#include "policy-compiler/detect_rule.h"
#include "policy-compiler/draft.h"
#include "policy-compiler/labelled.h"
#include "policy-compiler/models.h"
#include "policy-compiler/services.h"
#include "policy-compiler/state.h"
#include "policy-compiler/taint.h"
#include "policy-compiler/terms.h"

static void put_number(SHA256_CTX *hash, const char *tag, uint64_t value)
{
	uint64_t wire = htobe64(value);

	if (!value)
		return;
	SHA256_Update(hash, tag, strlen(tag) + 1);
	SHA256_Update(hash, &wire, sizeof(wire));
}

static void put_text(SHA256_CTX *hash, const char *tag, const char *text)
{
	if (!text)
		return;
	SHA256_Update(hash, tag, strlen(tag) + 1);
	SHA256_Update(hash, text, strlen(text) + 1);
}

static void put_message(SHA256_CTX *hash, const char *tag, const void *message)
{
	_cleanup_buffer_ struct buffer packed = {};

	if (!message)
		return;
	message_pack(message, &packed);
	put_number(hash, tag, 1 + packed.size);
	SHA256_Update(hash, packed.data, packed.size);
}

static void put_rule(SHA256_CTX *hash, const struct egress_rule *rule)
{
	put_text(hash, "egress.allow", rule->name ?: "");
	if (rule->has_cidr) {
		char network[2 * sizeof(rule->network) + 1];

		text_hex(network, &rule->network, sizeof(rule->network));
		put_text(hash, "network", network);
		put_number(hash, "prefix", rule->prefix_bits);
	}
	put_number(hash, "udp", rule->udp);
	put_number(hash, "tls", rule->tls);
	put_number(hash, "proxy", rule->proxy);
	put_number(hash, "spares_host", rule->spares_host);
	put_number(hash, "stays_open", rule->stays_open);
	for (size_t i = 0; i < rule->port_count; i++)
		put_number(hash, "ports",
		           (uint64_t)rule->ports[i].first << 16 | rule->ports[i].last);
	put_message(hash, "broker", rule->broker);
}

static void put_published_port(SHA256_CTX *hash, const struct published_port *entry)
{
	char address[2 * sizeof(entry->address) + 1];

	text_hex(address, &entry->address, sizeof(entry->address));
	put_text(hash, "ingress.publish", address);
	put_number(hash, "host_port", entry->host_port);
	put_number(hash, "port", entry->port);
}

static void put_service(SHA256_CTX *hash, const struct service_entry *entry)
{
	put_text(hash, "ingress.services", entry->name);
	put_number(hash, "port", entry->port);
	for (enum client_trait trait = 0; trait < CLIENT_TRAITS; trait++)
		put_text(hash, client_trait_keys[trait], entry->client[trait]);
}

static void put_paths(SHA256_CTX *hash, const char *tag, const struct path_rules *paths)
{
	for (size_t i = 0; i < paths->count; i++) {
		put_text(hash, tag, paths->rules[i].path);
		put_number(hash, "on_violation", paths->rules[i].action);
	}
}

static void put_state(SHA256_CTX *hash, const struct policy_state *state)
{
	put_text(hash, "state", state->name);
	put_paths(hash, "path", &state->paths);
	put_number(hash, "size", state->bytes);
	put_number(hash, "shared", state->shared);
}

static void put_permit(SHA256_CTX *hash, const struct policy_permit *permit)
{
	put_number(hash, "permit.state", permit->state_bytes);
	put_number(hash, "permit.services", permit->services);
	for (size_t i = 0; i < permit->name_count; i++) {
		put_text(hash, "permit.any_public_name", "");
		put_rule(hash, &permit->names[i]);
	}
	for (size_t i = 0; i < permit->listener_count; i++) {
		const struct permitted_listener *entry = &permit->listeners[i];

		put_text(hash, "permit.publish", "");
		put_published_port(hash, &(struct published_port){ .port = entry->ports.last,
		                                                   .host_port = entry->ports.first,
		                                                   .address = entry->address });
	}
}

static void put_baseline(SHA256_CTX *hash, const struct baseline *baseline)
{
	for (size_t i = 0; i < baseline->volume_count; i++) {
		put_text(hash, "sent", baseline->volumes[i].destination);
		put_number(hash, "bytes", baseline->volumes[i].bytes);
	}
	for (size_t i = 0; i < baseline->launch_count; i++)
		put_text(hash, "launch", baseline->launches[i]);
}

static void put_taint(SHA256_CTX *hash, const struct policy_taint *taint)
{
	put_number(hash, "detect.taint", 1 + taint->response);
	put_paths(hash, "private", &taint->private_files);
	put_paths(hash, "untrusted", &taint->untrusted_files);
	put_number(hash, "starts_with", taint->starts_with);
}

static void put_honeytokens(SHA256_CTX *hash, const struct policy_honeytokens *honeytokens)
{
	put_number(hash, "detect.honeytokens", 1 + honeytokens->response);
	put_number(hash, "on_open", honeytokens->on_open);
	put_paths(hash, "files", &honeytokens->files);
	put_paths(hash, "variables", &honeytokens->variables);
}

static void put_detect(SHA256_CTX *hash, const struct policy_detect *detect)
{
	for (size_t i = 0; i < detect->rule_count; i++) {
		const struct detect_rule *rule = &detect->rules[i];

		put_text(hash, "detect", detector_name(rule->detector));
		put_number(hash, "response", rule->response);
		put_number(hash, "threshold", rule->threshold);
		put_number(hash, "within", rule->window_ms);
		put_number(hash, "factor", rule->factor);
		for (size_t j = 0; j < rule->excepted_count; j++)
			put_text(hash, "except", rule->excepted[j]);
		if (rule->baseline)
			put_baseline(hash, rule->baseline);
	}
	if (detect->taint)
		put_taint(hash, detect->taint);
	if (detect->honeytokens)
		put_honeytokens(hash, detect->honeytokens);
}

static void put_phase(SHA256_CTX *hash, const struct policy_phase *phase)
{
	put_text(hash, "phase", phase->name);
	for (const char *const *word = phase->run; word && *word; word++)
		put_text(hash, "run", *word);
	put_number(hash, "time", phase->time_ms);
	put_number(hash, "ended_by", phase->ended_by_host);
	put_text(hash, "policy", phase->policy->digest_text);
}

void policy_set_digest(struct policy *policy)
{
	SHA256_CTX hash;

	SHA256_Init(&hash);
	put_number(&hash, "corpoclaw policy", 1);
	put_number(&hash, "trust", policy->trust);
	put_number(&hash, "require", policy->requirements);

	for (size_t i = 0; i < policy->egress_count; i++)
		put_rule(&hash, &policy->egress[i]);
	for (size_t i = 0; i < policy->budget_count; i++) {
		put_number(&hash, "upload", policy->budgets[i].bytes);
		put_text(&hash, "response", response_name(policy->budgets[i].response));
		put_rule(&hash, &policy->budgets[i].destination);
	}
	for (size_t i = 0; i < policy->labelled_count; i++) {
		put_number(&hash, "labels", policy->labelled[i].labels);
		put_rule(&hash, &policy->labelled[i].destination);
	}
	for (size_t i = 0; i < policy->storage->ignored_count; i++)
		put_text(&hash, "egress.ignore", policy->storage->ignored[i].name);
	put_number(&hash, "egress.on_violation", policy->settings.egress_action);
	put_number(&hash, "asks", policy->asks);
	for (size_t i = 0; i < policy->published_count; i++)
		put_published_port(&hash, &policy->published[i]);
	for (size_t i = 0; i < policy->services.count; i++)
		put_service(&hash, &policy->services.entries[i]);

	put_paths(&hash, "files.deny", &policy->denied_files);
	put_paths(&hash, "files.read_only", &policy->read_only_files);
	put_paths(&hash, "files.toolchains", &policy->toolchains);
	put_number(&hash, "files.on_violation", policy->files_action);
	put_paths(&hash, "exec.deny", &policy->denied_programs);
	put_paths(&hash, "exec.allow", &policy->allowed_programs);
	put_number(&hash, "exec.on_violation", policy->exec_action);
	put_number(&hash, "kernel.on_violation", policy->modules_action);
	put_number(&hash, "kernel.socket_families", policy->settings.socket_families);
	put_number(&hash, "kernel.privileged", policy->privileged);
	put_number(&hash, "gpu.count", policy->gpu_count);
	put_number(&hash, "workspace.live", policy->live_workspace);

	put_number(&hash, "limits.cpus", policy->limits.millicpus);
	put_number(&hash, "limits.memory", policy->limits.memory_bytes);
	put_number(&hash, "limits.pids", policy->limits.pids);
	put_number(&hash, "limits.disk", policy->limits.disk_bytes);
	put_number(&hash, "limits.time", policy->limits.time_ms);
	put_number(&hash, "approvals.timeout", policy->approval_ms);
	for (size_t i = 0; i < policy->environment_count; i++) {
		put_text(&hash, "env", policy->environment[i].name);
		put_text(&hash, "value", policy->environment[i].value);
	}
	for (size_t i = 0; i < policy->state.count; i++)
		put_state(&hash, &policy->state.items[i]);
	for (size_t i = 0; i < policy->models.count; i++) {
		put_text(&hash, "models", policy->models.items[i].name);
		put_text(&hash, "digest", policy->models.items[i].digest.text);
	}
	put_message(&hash, "confidential", policy->confidential);
	put_detect(&hash, &policy->detect);
	put_permit(&hash, &policy->permit);
	for (size_t i = 0; i < policy->phase_count; i++)
		put_phase(&hash, &policy->phases[i]);

	SHA256_Final(policy->digest, &hash);
	text_hex(stpcpy(policy->digest_text, "sha256:"), policy->digest, sizeof(policy->digest));
}
