/* SPDX-License-Identifier: Apache-2.0 */
/* Signatures as SSH sends them: the algorithm's name, and then the value. None uses SHA-1. */
#pragma once

#include "agent/ssh/key.h"

/* Appends the signature. -EOPNOTSUPP if that is no algorithm of this key's. */
int ssh_sign(const struct ssh_key *key, struct reader algorithm, struct reader data,
             struct buffer *out);
bool ssh_verify(const struct ssh_key *key, struct reader signature, struct reader data);
