/* SPDX-License-Identifier: Apache-2.0 */
/* What holds for any bytes from a secret's source or from a broker. Each says if it took them. */
#pragma once

#include <string.h>

#include "agent/api/channel.h"
#include "agent/broker/report_check.h"
#include "agent/secret/value.h"
#include "base/message.h"
#include "base/text.h"

#define SAMPLE_NOW_NS (UINT64_C(1800000000) * 1000000000)

static inline void insist(bool holds)
{
	if (!holds)
		abort();
}

static inline bool check_secret_value(const char *data, size_t size, const char *field,
                                      enum secret_form form)
{
	struct secret_value value = {}, again = {};
	struct error err = {};
	bool taken = !secret_value_parse(data, size, field, form, SAMPLE_NOW_NS, &value, &err);

	insist(taken || *err.message);
	insist(!taken || !value.expires_ns || value.expires_ns > SAMPLE_NOW_NS);
	insist(!taken || strlen(value.text.data) == value.text.size);
	if (taken && form == SECRET_FOR_HEADER) {
		for (size_t i = 0; i < value.text.size; i++)
			insist(value.text.data[i] >= ' ' && value.text.data[i] <= '~');
		insist(!secret_value_parse(value.text.data, value.text.size, "", form,
		                           SAMPLE_NOW_NS, &again, &err));
		insist(!strcmp(again.text.data, value.text.data));
	}
	buffer_free(&value.text);
	buffer_free(&again.text);
	return taken;
}

static inline void check_logged_string(const char *text)
{
	_cleanup_buffer_ struct buffer escaped = {};

	text_escape_message(&escaped, text);
	insist(escaped.size == strlen(text) && !strchr(text, '\n'));
	insist(escaped.size <= 4 * BROKER_FIELD_MAX);
}

static inline bool check_broker_report(const uint8_t *data, size_t size)
{
	_cleanup_message_ Broker__Report *report =
		message_unpack(&broker__report__descriptor, data, size);

	if (!report || !broker_report_tame(report))
		return false;
	if (report->type_case == BROKER__REPORT__TYPE_REQUEST) {
		insist(report->request->decision->verdict != CORPOCLAW__VERDICT__VERDICT_KILL);
		insist(report->request->path.len <= BROKER_FIELD_MAX);
		check_logged_string(report->request->name);
		check_logged_string(report->request->decision->rule);
	}
	return true;
}
