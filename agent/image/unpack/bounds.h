/* SPDX-License-Identifier: Apache-2.0 */
/* docs/images.md states each of these. */
#pragma once

#define UNPACKED_GIB_MAX 128
#define UNPACKED_SIZE_MAX ((uint64_t)UNPACKED_GIB_MAX << 30)
#define ENTRIES_MAX 4000000
#define LAYERS_MAX 500
#define FOLDER_DEPTH_MAX 256
#define DOCUMENT_MIB_MAX 4
#define INDEX_DEPTH_MAX 4
#define ARCHIVE_MEMBERS_MAX 100000
