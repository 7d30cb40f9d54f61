/* SPDX-License-Identifier: Apache-2.0 */
/* System calls by name, separated by spaces. An ABI that lacks a name skips it. */
#pragma once

extern const char syscalls_allowed[];
/* These fail with EPERM. A call in neither list gets ENOSYS, on which programs fall back. */
extern const char syscalls_refused[];
