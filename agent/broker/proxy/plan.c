/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/proxy/plan.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include "agent/broker/envelope.h"
#include "agent/broker/proxy/authority.h"
#include "agent/broker/proxy/monitor.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/message.h"
#include "policy-compiler/request.h"

static struct plan *current;
static bool narrowed;

/* NULL if there is no certificate in it. */
static X509_STORE *read_roots(ProtobufCBinaryData pem)
{
	BIO *text = BIO_new_mem_buf(pem.data ?: (uint8_t *)"", (int)pem.len);
	X509_STORE *store = X509_STORE_new();
	bool any = false;

	for (X509 *root; (root = PEM_read_bio_X509_AUX(text, NULL, NULL, "")); X509_free(root))
		any |= X509_STORE_add_cert(store, root);
	BIO_free(text);
	ERR_clear_error();
	if (!any)
		X509_STORE_free(TAKE_PTR(store));
	return store;
}

struct plan *plan_hold(struct plan *plan)
{
	plan->holders++;
	return plan;
}

void plan_release(struct plan *plan)
{
	if (!plan || --plan->holders)
		return;
	for (size_t i = 0; i < plan->message->n_routes; i++)
		X509_STORE_free(plan->routes[i].roots);
	X509_STORE_free(plan->system_roots);
	needles_clear(&plan->honeytokens);
	message_free(plan->order);
	free(plan->routes);
	free(plan);
}

static int prepare_route(struct route *route, struct error *err)
{
	static const Terms__Terms no_terms = TERMS__TERMS__INIT;
	const Broker__Route *message = route->message;

	route->terms = message->terms ?: &no_terms;
	route->account = account_of(message);
	if (message->network.len && message->network.len != sizeof(struct address))
		return error_set(err, EINVAL, "the range of %s is malformed", message->name);
	if (message->roots.len && !(route->roots = read_roots(message->roots)))
		return error_set(err, EINVAL, "the 'ca_file' of %s holds no certificate in PEM",
		                 message->name);
	return 0;
}

int plan_adopt(Broker__Order *order, struct error *err)
{
	struct plan *plan = plan_hold(xcalloc(1, sizeof(*plan)));
	const Broker__Plan *message = plan->message = order->plan;
	int r = 0;

	plan->order = order;
	plan->routes = xcalloc(message->n_routes + 1, sizeof(*plan->routes));
	if (message->token_key.len != TOKEN_KEY_SIZE)
		r = error_set(err, EINVAL, "the plan has no key for tokens");
	for (size_t i = 0; !r && i < message->n_routes; i++) {
		plan->routes[i] = (struct route){ .message = message->routes[i], .plan = plan };
		r = prepare_route(&plan->routes[i], err);
	}
	for (size_t i = 0; i < message->n_honeytokens; i++)
		needles_add(&plan->honeytokens, message->honeytokens[i],
		            strlen(message->honeytokens[i]), i);
	r = r ?: authority_cover(message, err);
	plan_release(r ? plan : current);
	if (!r)
		current = plan;
	return r;
}

struct plan *plan_current(void)
{
	return current;
}

void plan_narrow(void)
{
	narrowed = true;
}

struct route *plan_find_in(struct plan *plan, const char *name, uint16_t port)
{
	for (size_t i = 0; plan && i < plan->message->n_routes; i++) {
		const Broker__Route *route = plan->message->routes[i];
		bool has_port = !port;

		if (route->terms->ssh || strcasecmp(route->name, name))
			continue;
		for (size_t j = 0; !has_port && j < route->n_ports; j++)
			has_port = route->ports[j] == port;
		if (has_port)
			return &plan->routes[i];
	}
	return NULL;
}

struct route *plan_find(const char *name, uint16_t port)
{
	return plan_find_in(current, name, port);
}

bool route_is_open(const struct route *route)
{
	return !narrowed || route->message->stays_open;
}

bool route_marks(const struct route *route, const char *method, const char *path)
{
	for (size_t i = 0; i < route->terms->n_approve; i++)
		if (request_may_match(route->terms->approve[i], method, path))
			return true;
	return false;
}

X509_STORE *route_roots(struct route *route)
{
	struct plan *plan = route->plan;

	if (!route->roots && !plan->system_roots)
		plan->system_roots = read_roots(plan->message->system_roots) ?: X509_STORE_new();
	return route->roots ?: plan->system_roots;
}

struct deed route_deed(const struct route *route)
{
	return (struct deed){ .sandbox = route->plan->message->sandbox,
		              .task = route->plan->message->task,
		              .now_ns = clock_ns(CLOCK_REALTIME),
		              .host = route->message->name };
}

void route_report_sighting(const struct route *route, uint32_t honeytoken)
{
	Broker__Sighting sighting = BROKER__SIGHTING__INIT;
	/* The supervisor counts routes in the latest plan. */
	const struct route *now =
		route->plan == current ? route : plan_find(route->message->name, 0);

	sighting.honeytoken = honeytoken;
	sighting.route = now ? now - current->routes : 0;
	monitor_report(BROKER_REPORT(SIGHTING, .sighting = &sighting));
}
