/* SPDX-License-Identifier: Apache-2.0 */
/*
 * One kind of destination. A sink runs in a process of its own, without privilege, and so may
 * block. That process batches, retries with back-off and reports progress; a sink only makes one
 * attempt.
 */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "evidence/record.h"
#include "schemas/sink.pb-c.h"

enum fate {
	FATE_PENDING, /* to be tried again */
	FATE_DELIVERED,
	FATE_REFUSED, /* for good, and for what this one holds: it is set aside and counted */
};

struct parcel {
	const Corpoclaw__Envelope *envelope;
	ProtobufCBinaryData packed; /* the envelope */
	struct log_record record;   /* zeroed for a head proof */
	const char *tenant;
	struct hash_text id;     /* the same on every delivery and at every sink */
	Corpoclaw__Event *event; /* use parcel_event() */
	Corpoclaw__Envelope
		borrowed; /* where `envelope` may point, so a parcel is not to be copied */
	enum fate fate;
	char *refusal;
};

/* Unpacked on first use, and never NULL. A head proof reads as its tenant's `checkpoint` event. */
const Corpoclaw__Event *parcel_event(struct parcel *parcel);
/* As `events --json` has it, with `id` and `node`. The caller releases it. */
json_t *parcel_to_json(struct parcel *parcel);
void parcels_accept(struct parcel *const *parcels, size_t count);
void parcel_refuse(struct parcel *parcel, const char *format, ...) _printf_(2, 3);

struct sink;

struct sink_type {
	const char *name; /* `type` in the configuration */
	size_t batch_count,
		batch_bytes;  /* the most for one deliver(); a larger parcel comes alone */
	const char *unproven; /* what probe() cannot show, as "whether ..."; NULL if nothing */

	/* Borrows `config` for its life, and needs no destination to be up. */
	int (*open)(const Corpoclaw__SinkConfig *config, struct sink **out, struct error *err);
	/*
	 * Settles what it can of these pending parcels, which are in the log's order, and fails if
	 * any is left pending. A fault of the configuration, such as a wrong token, refuses none.
	 */
	int (*deliver)(struct sink *sink, struct parcel *const *parcels, size_t count,
	               struct error *err);
	/* For `doctor`: reaches the destination and logs in, as far as that leaves nothing there.
	 */
	int (*probe)(struct sink *sink, struct error *err);
	void (*close)(struct sink *sink);
};

/* NULL if there is none. */
const struct sink_type *sink_type_find(const char *name);
