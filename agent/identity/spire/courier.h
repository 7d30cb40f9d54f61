/* SPDX-License-Identifier: Apache-2.0 */
/* The child that talks to the SPIRE server. It has no rights here, and never sees the CA's key. */
#pragma once

#include "schemas/identity.pb-c.h"

/* Takes one Errand from the socket, and answers with an Outcome. */
_Noreturn void courier_run(int fd, const Corpoclaw__IdentitySettings *settings);
