/* SPDX-License-Identifier: Apache-2.0 */
/* The SSH agent's door. A client first sends a token, framed as the protocol's messages are. */
#pragma once

#include <stdint.h>

void ssh_door_welcome(int fd, uint16_t port);
