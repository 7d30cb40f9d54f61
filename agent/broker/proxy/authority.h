/* SPDX-License-Identifier: Apache-2.0 */
/* The sandbox's own certificate authority. Its key is made here, and never leaves this process. */
#pragma once

#include <openssl/types.h>
#include <stdbool.h>

#include "base/buffer.h"
#include "base/error.h"
#include "schemas/broker.pb-c.h"

/* The first plan makes it, for that plan's names alone. A later plan with another name fails. */
int authority_cover(const Broker__Plan *plan, struct error *err);
const struct buffer *authority_pem(void);
/* Gives the connection a certificate for that name. */
bool authority_dress(SSL *ssl, const char *name);
