/* SPDX-License-Identifier: Apache-2.0 */
/* A sandbox that may reach a.example, by TLS, and has looked it up. */
#pragma once

#include "bpf/hello.h"
#include "tests/unit/filter/wire.h"

#define SERVER "192.0.2.7"
#define SERVER6 "2001:db8::7"
#define GOOD client_hello("a.example")
#define EVIL client_hello("e.example")
#define CONNECT(box) shake_hands(TCP_TO(box, SERVER, 443))
#define NAMED_BOX(action) named_box(EGRESS(action, "{name: a.example}, {name: b.example}"))

static inline struct box *named_box(const char *policy)
{
	struct box *box = box_create(policy);

	box_resolve(box, "a.example", SERVER);
	box_resolve(box, "a.example", SERVER6);
	return box;
}
