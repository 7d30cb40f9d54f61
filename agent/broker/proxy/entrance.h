/* SPDX-License-Identifier: Apache-2.0 */
/* The broker's side of its doors. */
#pragma once

#include "schemas/broker.pb-c.h"

/* Takes the connection. `port` is the door's, as the workload sees it. */
typedef void entrance_service(int fd, uint16_t port);

/* NULL if there is none. */
entrance_service *entrance_service_for(Broker__Service service);
/* Takes the listening socket, for as long as the process lasts. */
void entrance_open(entrance_service *service, uint16_t port, int fd);
