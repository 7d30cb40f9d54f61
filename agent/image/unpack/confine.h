/* SPDX-License-Identifier: Apache-2.0 */
#pragma once

#include "base/error.h"

/*
 * Makes the working directory the root, gives up all privilege, and leaves only the calls that
 * unpacking needs. From then on any path or symlink resolves as it will in the sandbox.
 */
int confine(struct error *err);
