/* SPDX-License-Identifier: Apache-2.0 */
/* Steps that only the lists in launch.c take. */
#pragma once

#include "agent/sandbox/supervisor.h"

/* launch_files.c */
int launch_find_workspace(struct supervisor *supervisor, struct error *err);
int launch_open_workspace(struct supervisor *supervisor, struct error *err);
int launch_open_image(struct supervisor *supervisor, struct error *err);
int launch_build_root(struct supervisor *supervisor, struct error *err);

/* launch_network.c */
int launch_open_network(struct supervisor *supervisor, struct error *err);
int launch_publish_ports(struct supervisor *supervisor, struct error *err);
int launch_open_services(struct supervisor *supervisor, struct error *err);
