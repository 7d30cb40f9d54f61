/* SPDX-License-Identifier: Apache-2.0 */
/* What holds for any plan that a hostile host sends to an enclave. */
#pragma once

#include <string.h>

#include "agent/api/channel.h"
#include "agent/broker/enclave/settings.h"
#include "agent/broker/enclave/vetting.h"
#include "base/message.h"
#include "policy-compiler/request.h"

#define SAMPLE_ENCLAVE                      \
	"version: 1\nlisten: vsock:any:7\n" \
	"secrets: {name: s, file: /k, hosts: a.b, header: k, requests: [GET /v/**]}\n"

static inline void enclave_insist(bool holds)
{
	if (!holds)
		abort();
}

static inline int parse_enclave(const void *data, size_t size, struct enclave_settings *out,
                                struct error *err)
{
	_cleanup_buffer_ struct buffer text = {};

	buffer_append(&text, data, size);
	return enclave_settings_parse("e.yaml", &text, out, err);
}

static inline void check_bound_route(const Broker__Route *route)
{
	const Terms__Terms *terms = route->terms;

	enclave_insist(!strcmp(route->secret, "s") && !strcmp(route->name, "a.b"));
	enclave_insist(route->n_ports && !route->roots.len && !terms->git && !terms->ssh);
	for (size_t i = 0; i < route->n_ports; i++)
		enclave_insist(route->ports[i] == 443);
	enclave_insist(!strcmp(terms->credential->header, "k") && terms->n_requests);
	for (size_t i = 0; i < terms->n_requests; i++)
		enclave_insist(request_pattern_covers("GET /v/**", terms->requests[i]));
}

/* Returns how many routes have got the secret. */
static inline size_t check_vetted_plan(const uint8_t *data, size_t size)
{
	static struct enclave_settings settings;
	_cleanup_message_ Broker__Plan *wish =
		message_unpack(&broker__plan__descriptor, data, size);
	_cleanup_(arena_free) struct arena arena = {};
	Broker__Plan *plan;
	size_t bound = 0;
	struct error err;

	enclave_insist(settings.secrets.count ||
	               !parse_enclave(SAMPLE_ENCLAVE, strlen(SAMPLE_ENCLAVE), &settings, &err));
	if (!wish || vetting_make_plan(&settings.secrets, wish, &arena, &plan, &err) < 0)
		return 0;
	enclave_insist(!plan->token_key.len && !plan->system_roots.len);
	for (size_t i = 0; i < plan->n_routes; i++) {
		const Broker__Route *route = plan->routes[i];

		enclave_insist(!route->terms->mcp && !route->terms->svid);
		if (*route->secret || route->terms->credential || route->terms->ssh) {
			check_bound_route(route);
			bound++;
		}
	}
	return bound;
}

/* A plan that passes, for the fuzzer's bytes to add to and overwrite, as protobuf merges them. */
static inline void pack_sample_plan(const uint8_t *more, size_t size, struct buffer *out)
{
	static const char route[] = "\x0a\x03"
				    "a.b"
				    "\x10\xbb\x03\x42\x01s\x32\x05\x0a\x03\x12\x01k";
	uint8_t head[] = { 0x2a, sizeof(route) - 1 + MIN(size, 100) };

	buffer_append(out, head, sizeof(head));
	buffer_append(out, route, sizeof(route) - 1);
	buffer_append(out, more, size);
}
