/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include <stddef.h>

#define LIST(...) ((const char *const[]){ __VA_ARGS__, NULL })
