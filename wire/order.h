/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What the host tells a guest on STREAM_CONTROL, and the answers. An order and each field in it are
 * a tag, a size and that many bytes. A field may be repeated.
 */
#pragma once

#include "base/buffer.h"
#include "base/reader.h"
#include "schemas/guest_protocol.h"

#define ORDER_SIZE_MAX (64u << 20)
#define GUEST_REHEARSAL_SHARE "/.corpoclaw-rehearsal"

enum order_type {
	ORDER_WAKE = 1, /* the first of each connection: become a machine like no other */
	ORDER_LAUNCH,
	ORDER_TO_INIT, /* FIELD_MESSAGE, for the sandbox's init */
	ORDER_PARK,    /* get ready for a snapshot */
	ORDER_CALL,    /* in place of ORDER_WAKE after a rehearsal: just say GUEST_READY */
};

enum order_field {
	FIELD_TIME = 1, /* nanoseconds since 1970 */
	FIELD_SEED,
	FIELD_HOSTNAME,
	FIELD_NETWORK, /* a struct corpoclaw_network */
	FIELD_FLAGS,
	FIELD_LAUNCH, /* a struct launch, encoded; absent if there is no command */
	FIELD_UID,
	FIELD_GID,
	FIELD_MEMORY_LIMIT,
	FIELD_PIDS_LIMIT,
	FIELD_SHARE,
	FIELD_ETC_FILE, /* its name, a NUL and its contents */
	FIELD_SENSOR_RULES,
	FIELD_MESSAGE,
	FIELD_HOST_BOOT_ID, /* under Kata: a guest that has the same is none */
};

enum {
	GUEST_HAS_DISKS = 1 << 0, /* these two with ORDER_WAKE */
	GUEST_IS_CLONE = 1 << 1,
	GUEST_PRIVILEGED = 1 << 2,
	GUEST_WARMS_UP = 1 << 3,      /* what the command leaves running goes into the snapshot */
	GUEST_REHEARSES = 1 << 4,     /* leave no trace of this launch: the real one follows */
	GUEST_MERGES_OUTPUT = 1 << 5, /* standard error is standard output, so keep their order */
	GUEST_TAKES_EXECS = 1 << 6,   /* the host knows STREAM_EXECS */
	GUEST_HAS_DEVICES = 1 << 7,   /* with ORDER_WAKE */
};

/* Beside enum init_message_type, in the same struct. */
enum guest_message_type {
	GUEST_READY = 0x100, /* value: GUEST_PROTOCOL_VERSION */
	GUEST_PARKED,
	GUEST_FAILED, /* value: an enum guest_step; detail: errno, or 0 if it will not tell */
};

/* X(constant, what the guest could not do) */
#define GUEST_STEPS(X)                                                                \
	X(GUEST_STEP_ORDER, "read its order")                                         \
	X(GUEST_STEP_SENSOR, "start its sensor")                                      \
	X(GUEST_STEP_DISKS, "mount its disks")                                        \
	X(GUEST_STEP_RESEED, "reseed its random numbers")                             \
	X(GUEST_STEP_IDENTITY, "set its clock and name")                              \
	X(GUEST_STEP_HOOKS, "run its clone hooks")                                    \
	X(GUEST_STEP_NETWORK, "set up its network")                                   \
	X(GUEST_STEP_FILES, "mount the sandbox's files")                              \
	X(GUEST_STEP_LIMITS, "set the limits")                                        \
	X(GUEST_STEP_RULES, "hand the rules to its sensor")                           \
	X(GUEST_STEP_COMMAND, "start the sandbox's init")                             \
	X(GUEST_STEP_PARK, "get ready for the snapshot")                              \
	X(GUEST_STEP_SEALED_ROOT, "verify its public disk")                           \
	X(GUEST_STEP_SEALED_PAYLOAD, "verify its encrypted disks")                    \
	X(GUEST_STEP_SEALED_PREPARE, "run its --prepare program")                     \
	X(GUEST_STEP_SEALED_EVIDENCE, "get evidence of its processor, or of its GPU") \
	X(GUEST_STEP_SEALED_KEYS, "get its keys from the key broker")                 \
	X(GUEST_STEP_SEALED_DECRYPT, "open its disks with the key broker's key")      \
	X(GUEST_STEP_SEALED_COMMAND, "start its command")                             \
	X(GUEST_STEP_DEVICES, "load its devices' drivers")                            \
	X(GUEST_STEP_SEALED_ACPI, "keep the host's ACPI code from running")

enum guest_step {
#define X(constant, words) constant,
	GUEST_STEPS(X)
#undef X
	GUEST_STEP_COUNT
};

struct order_header {
	uint32_t tag;
	uint32_t size;
};

struct order_value {
	const void *data; /* NULL if there is no such field */
	size_t size;
};

/* Adds a field to an order's body, or a whole body to the stream. */
void order_put(struct buffer *out, uint32_t tag, const void *data, size_t size);
void order_put_number(struct buffer *out, enum order_field tag, uint64_t number);
void order_put_text(struct buffer *out, enum order_field tag, const char *text);

/* The next field with that tag; `body` moves past it. */
struct order_value order_next(struct reader *body, enum order_field tag);
/* The first field with that tag. */
struct order_value order_find(struct reader body, enum order_field tag);
/* 0 and NULL for a field that is absent or of another kind. */
uint64_t order_number(struct reader body, enum order_field tag);
const char *order_text(struct order_value value);
