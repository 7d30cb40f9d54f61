/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define _printf_(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define _unused_ __attribute__((unused))

#ifndef MIN
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#endif
