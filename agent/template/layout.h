/* SPDX-License-Identifier: Apache-2.0 */
/*
 * STATE/templates, which only root can enter:
 *
 *     NAME          a symlink to .store/HEX, where HEX is the SHA-256 of the manifest in there
 *     .draft-NAME   a symlink to the folder in .store that a build is filling
 *     .kernels/HEX  the default kernel and its initramfs; HEX stands for their inputs
 *
 * Whoever uses a folder holds a shared flock(2) on it. One with no lock and no name is removed.
 */
#pragma once

#define FOLDER_STORE ".store"
#define FOLDER_KERNELS ".kernels"
#define DRAFT_PREFIX ".draft-"

#define FILE_MANIFEST "manifest.json"
#define FILE_CHECKED "checked" /* what stat(2) said at the last full check */
#define FILE_KERNEL "kernel"
#define FILE_INITRAMFS "initramfs"
#define FILE_ROOT_DISK "root.ext4"
#define FILE_EMPTY_DISK "empty.ext4"
#define FILE_OWN_DISK "own.ext4" /* as the snapshot left it */
#define FOLDER_SNAPSHOT "snapshot"

#define FILE_MODE 0440

/* In lib/corpoclaw. */
#define KIT_PACKER "pack-kernel"
#define KIT_SEALED "sealed" /* its third argument, for a confidential guest */
#define KIT_SEALED_INIT "sealed-init"
#define KIT_PROGRAMS "guest-init", "init", "guest-sensor"
