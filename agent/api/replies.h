/* SPDX-License-Identifier: Apache-2.0 */
/* Replies that several processes give. Each lasts until the end of its block. */
#pragma once

#include "schemas/api.pb-c.h"

#define REPLY_OF(...)                                                                         \
	(&(Corpoclaw__Reply){ .base = PROTOBUF_C_MESSAGE_INIT(&corpoclaw__reply__descriptor), \
	                      __VA_ARGS__ })

/* The text is escaped already. */
#define REPLY_FAILURE(text)                                                                \
	REPLY_OF(.type_case = CORPOCLAW__REPLY__TYPE_FAILURE,                              \
	         .failure = &(Corpoclaw__Failure){                                         \
			 .base = PROTOBUF_C_MESSAGE_INIT(&corpoclaw__failure__descriptor), \
			 .message = (text) })

#define REPLY_NOTED                                         \
	REPLY_OF(.type_case = CORPOCLAW__REPLY__TYPE_NOTED, \
	         .noted = &(Corpoclaw__Noted)CORPOCLAW__NOTED__INIT)
