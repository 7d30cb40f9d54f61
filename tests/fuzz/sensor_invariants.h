/* SPDX-License-Identifier: Apache-2.0 */
/* Whatever a sensor sends, the supervisor gets only records that it would accept. */
#pragma once

#include "agent/sensor/gvisor.h"

static inline void abort_unless_sound(void *count, const struct sensor_record *record)
{
	if (!sensor_record_is_sound(record, sensor_record_size(record)))
		abort();
	++*(size_t *)count;
}

/* Returns how many records the message gave. No path is looked up: there is no root. */
static inline size_t feed_sensor(struct gvisor_parser *parser, const void *data, size_t size)
{
	size_t count = 0;

	parser->root = -1;
	parser->emit = abort_unless_sound;
	parser->context = &count;
	gvisor_parse_message(parser, data, size);
	parser->context = NULL;
	return count;
}
