/* SPDX-License-Identifier: Apache-2.0 */
/* A push, of which the server gets nothing until all of it is allowed. */
#pragma once

#include "agent/broker/git/target.h"
#include "agent/broker/proxy/exchange.h"

/* An inspector's hooks. The first sets exchange->inspection if it lets the push begin. */
enum step push_begin(struct exchange *exchange, const struct git_target *target);
enum step push_take_body(struct exchange *exchange, struct buffer *data, bool last);
void push_end(struct exchange *exchange);
