/* SPDX-License-Identifier: Apache-2.0 */
/* One disk of a confidential guest, made without the device mapper. */
#pragma once

#include "agent/sealed/folder.h"
#include "base/buffer.h"

/* Makes the ext4 image FILE_ROOT_DISK of `source`, in `folder`. Both are absolute. */
int sealed_disk_fill(const char *folder, const char *source, struct error *err);
/*
 * Encrypts that image unless `key` is NULL, appends its hash tree and gives it the disk's own file
 * name. The caller frees *name, which is "BLOCKS:ROOT_HASH".
 */
int sealed_disk_close(int dir, enum sealed_disk which, const uint8_t *key, char **name,
                      struct error *err);
/* Runs a program of the system's in `dir`. `package` is where it comes from. */
int sealed_run_tool(int dir, const char *package, const char *const *argv, struct buffer *output,
                    struct error *err);
