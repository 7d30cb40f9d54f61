/* SPDX-License-Identifier: Apache-2.0 */
/* Orders, reports and frames of one type. Each lasts until the end of its block, and borrows. */
#pragma once

#include "schemas/enclave.pb-c.h"

#define ENVELOPE(Type, descriptor, ...) \
	(&(Type){ .base = PROTOBUF_C_MESSAGE_INIT(&(descriptor)), __VA_ARGS__ })

/* As in BROKER_ORDER(PLAN, .plan = &plan). */
#define BROKER_ORDER(TYPE, ...)                            \
	ENVELOPE(Broker__Order, broker__order__descriptor, \
	         .type_case = BROKER__ORDER__TYPE_##TYPE, __VA_ARGS__)
#define BROKER_REPORT(TYPE, ...)                             \
	ENVELOPE(Broker__Report, broker__report__descriptor, \
	         .type_case = BROKER__REPORT__TYPE_##TYPE, __VA_ARGS__)
#define ENCLAVE_FRAME(TYPE, ...)                             \
	ENVELOPE(Enclave__Frame, enclave__frame__descriptor, \
	         .type_case = ENCLAVE__FRAME__TYPE_##TYPE, __VA_ARGS__)
