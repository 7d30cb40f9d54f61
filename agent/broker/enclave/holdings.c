/* SPDX-License-Identifier: Apache-2.0 */
#include <string.h>

#include "agent/broker/enclave/steward.h"
#include "agent/broker/enclave/vetting.h"
#include "agent/broker/enclave/warden.h"
#include "agent/broker/envelope.h"
#include "base/fd.h"

struct holding {
	Enclave__Delivery *first;  /* has the roots; NULL unless it is loaded */
	Enclave__Delivery *latest; /* NULL until it is refreshed */
	bool in_use;               /* by the plan in force */
};

static const struct secret_sources *sources;
static struct holding holdings[SECRETS_MAX];
static struct line steward;

static void wipe(Enclave__Delivery **delivery)
{
	if (*delivery && (*delivery)->secret->value.len)
		explicit_bzero((*delivery)->secret->value.data, (*delivery)->secret->value.len);
	message_free(TAKE_PTR(*delivery));
}

static void hand_over(Broker__Secret *secret)
{
	warden_order(BROKER_ORDER(SECRET, .secret = secret), -1);
}

static void tell_host(const Enclave__Delivery *delivery)
{
	warden_report(BROKER_REPORT(CUSTODY, .custody = delivery->news));
}

static void take_refresh(void *message)
{
	Enclave__Delivery *delivery = message;
	struct holding *holding = &holdings[delivery->index];

	tell_host(delivery);
	if (holding->in_use)
		hand_over(delivery->secret);
	wipe(&holding->latest);
	holding->latest = delivery;
}

static _Noreturn void steward_ended(_unused_ int cause)
{
	warden_give_up("its steward has died");
}

static void send_errand(const struct errand *errand)
{
	if (fd_write_all(steward.channel.fd, errand, sizeof(*errand)) < 0)
		steward_ended(0);
}

static Enclave__Delivery *await_errand(const struct errand *errand)
{
	Enclave__Delivery *delivery;

	send_errand(errand);
	while (!channel_receive(&steward.channel, steward.hears, CHANNEL_FOREVER, &delivery)) {
		if (delivery->asked_for)
			return delivery;
		take_refresh(delivery);
	}
	steward_ended(0);
}

void holdings_open(const struct secret_sources *all, int fd)
{
	sources = all;
	steward = (struct line){ &enclave__delivery__descriptor, take_refresh,
		                 .ended = steward_ended };
	line_open(&steward, fd);
}

int holdings_load(const char *name, struct error *err)
{
	int index = vetting_find_secret(sources, name, err);
	Enclave__Delivery *delivery;

	if (index < 0 || holdings[index].first)
		return index;
	delivery = await_errand(&(struct errand){ .kind = ERRAND_FETCH, .index = index });
	tell_host(delivery);
	if (*delivery->failure) {
		error_format(err, 0, "the secret %s: %s", name, delivery->failure);
		wipe(&delivery);
		return -EIO;
	}
	wipe(&holdings[index].latest);
	holdings[index].first = delivery;
	return index;
}

int holdings_furnish(Broker__Plan *plan, struct error *err)
{
	for (size_t i = 0; i < plan->n_routes; i++) {
		Broker__Route *route = plan->routes[i];
		int index = *route->secret ? holdings_load(route->secret, err) : 0;

		if (index < 0)
			return index;
		if (*route->secret)
			route->roots = holdings[index].first->roots;
	}
	return 0;
}

static bool needs(const Broker__Plan *plan, const char *name)
{
	for (size_t i = 0; i < plan->n_routes; i++)
		if (!strcmp(plan->routes[i]->secret, name))
			return true;
	return false;
}

void holdings_settle(const Broker__Plan *plan)
{
	for (uint32_t i = 0; i < sources->count; i++) {
		struct holding *holding = &holdings[i];
		Broker__Secret none = BROKER__SECRET__INIT;
		bool was_in_use = holding->in_use;

		none.name = sources->items[i]->name;
		holding->in_use = needs(plan, none.name);
		if (holding->in_use != was_in_use)
			hand_over(was_in_use ? &none : (holding->latest ?: holding->first)->secret);
		if (holding->in_use || !holding->first)
			continue;
		send_errand(&(struct errand){ .kind = ERRAND_FORGET, .index = i });
		wipe(&holding->first);
		wipe(&holding->latest);
	}
}

void holdings_doubt(const char *name)
{
	int index = vetting_find_secret(sources, name, NULL);

	if (index >= 0)
		send_errand(&(struct errand){ .kind = ERRAND_DOUBT, .index = index });
}

Enclave__Delivery *holdings_attest(const uint8_t *nonce)
{
	struct errand errand = { .kind = ERRAND_ATTEST };

	memcpy(errand.nonce, nonce, sizeof(errand.nonce));
	return await_errand(&errand);
}
