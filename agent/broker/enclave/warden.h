/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The enclave's face to the host, for one sandbox. It is unprivileged, holds the token key, and is
 * to the broker what a supervisor is elsewhere.
 */
#pragma once

#include <sys/types.h>

#include "agent/broker/trunk/line.h"
#include "agent/secret/settings.h"
#include "base/error.h"
#include "schemas/enclave.pb-c.h"

struct warden_lines {
	int host, broker, steward;
};

/* warden.c */
_Noreturn void warden_run(const struct secret_sources *all, struct warden_lines lines,
                          pid_t parent);
/* For a host that gets no warden. Returns a failure. */
int warden_turn_away(int fd, const char *why);
void warden_report(Broker__Report *report);
void warden_order(const Broker__Order *order, int fd);
_Noreturn void warden_give_up(const char *why);

/* holdings.c: the secrets, and all else that comes from the steward. */
void holdings_open(const struct secret_sources *all, int fd);
int holdings_load(const char *name, struct error *err);
/* Loads the vetted plan's secrets, and gives their routes their roots. */
int holdings_furnish(Broker__Plan *plan, struct error *err);
/* Gives the broker that plan's secrets, and takes all others from it. */
void holdings_settle(const Broker__Plan *plan);
void holdings_doubt(const char *name);
/* The caller frees it. */
Enclave__Delivery *holdings_attest(const uint8_t *nonce);

/* minter.c */
void minter_open(void);
ProtobufCBinaryData minter_key(void);
/* Only once. The caller frees the text. */
int minter_mint(const Broker__Caveats *caveats, char **out, struct error *err);
int minter_verify(const char *text, struct error *err);
