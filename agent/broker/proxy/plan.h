/* SPDX-License-Identifier: Apache-2.0 */
/* The supervisor's latest plan. Whoever keeps a route past this turn of the loop holds its plan. */
#pragma once

#include <openssl/types.h>

#include "agent/broker/proxy/account.h"
#include "agent/broker/proxy/needles.h"
#include "agent/token/token.h"
#include "schemas/address.h"

#define ROUTE_ADDRESSES_MAX 8

struct addresses {
	struct address items[ROUTE_ADDRESSES_MAX];
	size_t count;
};

struct route {
	const Broker__Route *message;
	const Terms__Terms *terms;
	struct plan *plan;
	struct account *account;
	X509_STORE *roots; /* NULL for the system's */
	struct addresses resolved;
	uint64_t resolved_until_ns;
};

struct plan {
	const Broker__Plan *message;
	struct route *routes; /* as many as the message has */
	struct needles honeytokens;
	X509_STORE *system_roots; /* read when they are first needed */
	Broker__Order *order;
	size_t holders;
};

/* Takes the order. If it fails, the plan before it stays. */
int plan_adopt(Broker__Order *order, struct error *err);
/* NULL before the first. */
struct plan *plan_current(void);
struct plan *plan_hold(struct plan *plan);
void plan_release(struct plan *plan);
void plan_narrow(void);

/* In the current plan, or NULL. Port 0 stands for any. The route may be closed. */
struct route *plan_find(const char *name, uint16_t port);
struct route *plan_find_in(struct plan *plan, const char *name, uint16_t port);
bool route_is_open(const struct route *route);
/* Whether the rule's `approve` covers that request. */
bool route_marks(const struct route *route, const char *method, const char *path);
X509_STORE *route_roots(struct route *route);
/* With the sandbox, the task, the time and the host. */
struct deed route_deed(const struct route *route);
/* Reports that a request on this route carried that honeytoken. */
void route_report_sighting(const struct route *route, uint32_t honeytoken);
