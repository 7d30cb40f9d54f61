/* SPDX-License-Identifier: Apache-2.0 */
/* What a request may not carry once its own token is gone: credentials, and ways round the rule. */
#pragma once

#include "agent/broker/proxy/account.h"
#include "agent/broker/proxy/exchange.h"
#include "agent/broker/proxy/refusal.h"

/* False with a refusal. */
bool screen_request(const struct exchange *exchange, const struct account *account,
                    struct refusal *refusal);
