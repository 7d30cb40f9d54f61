/* SPDX-License-Identifier: Apache-2.0 */
/* JSON as the vendors write it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/json.h"

/* Whether an object starts here, after any byte order mark and blanks. */
bool attestation_json_starts(const uint8_t *bytes, size_t size);
/* NULL unless it is an object or an array in which no key occurs twice. */
json_t *attestation_json_read(const void *bytes, size_t size);
/* False unless the member is exactly so many bytes in hex, of either letter case. */
bool attestation_json_hex(const json_t *object, const char *key, uint8_t *out, size_t size);
