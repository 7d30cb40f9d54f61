/* SPDX-License-Identifier: Apache-2.0 */
/* What a webhook tells a person of an event, whichever service carries it. */
#pragma once

#include "sinks/sink.h"

struct announcement {
	const char *title; /* holds nothing from outside */
	char *summary;
	const char *severity;
	const char *class; /* the name of the field that classifies it */
	char *key;         /* the same for a question and its end */
	bool ends;         /* what was announced under that key */
	json_t *fields;    /* texts, none empty, in the order to show them in */
};

/* Kills, approvals and detections. */
bool announcement_is_due(const Corpoclaw__Event *event);
struct announcement announcement_of(struct parcel *parcel);
void announcement_free(struct announcement *announcement);
