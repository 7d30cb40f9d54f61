/* SPDX-License-Identifier: Apache-2.0 */
/* The frames that a guest sends, and the orders that it reads. */
#include <string.h>

#include "tests/fuzz/channel_invariants.h"
#include "wire/order.h"

static void read_order(const uint8_t *data, size_t size)
{
	struct reader body = reader_of(data, size);

	order_number(body, FIELD_TIME);
	for (struct order_value value; (value = order_next(&body, FIELD_SHARE)).data;)
		if ((const uint8_t *)value.data + value.size > data + size ||
		    strlen(order_text(value) ?: "") > value.size)
			abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	read_order(data, size);
	if (size && !channel_survives(data + 1, size - 1, 1 + (size_t)data[0] * data[0]))
		abort();
	return 0;
}
