/* SPDX-License-Identifier: Apache-2.0 */
/* A kit is a kernel as an ELF file, and the initramfs that goes with it. */
#pragma once

#include "agent/template/store.h"

/* The kernel of a machine that names none; `configured` may be empty. The caller frees *path. */
int kit_choose_kernel(const char *lib_dir, const char *configured, char **path, struct error *err);
/* The same for a command, which reads the agent's configuration itself. */
int kit_find_kernel(const char *lib_dir, char **path, struct error *err);
/* Writes FILE_KERNEL and FILE_INITRAMFS into `dir`. `kernel` is absolute. */
int kit_make(const char *kernel, const char *lib_dir, int dir, struct error *err);
/* For a confidential guest: the kernel stays a bzImage, and the init is another. */
int kit_make_sealed(const char *kernel, const char *lib_dir, int dir, struct error *err);
/* As kit_make(), in a folder under STATE that is made again only when an input has changed. */
int kit_hold(const char *state_dir, const char *kernel, const char *lib_dir,
             struct held_folder *out, struct error *err);
