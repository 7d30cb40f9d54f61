/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

/* The PATH for programs that must not be chosen by the caller's own. */
#define SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
