/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Where supervisors find each other's services, with no agent: one Unix socket for each tenant and
 * name, in a folder of the state directory that only root can enter.
 */
#pragma once

#define SERVICES_FOLDER "services"

/* Each returns a descriptor that does not block. */
int service_registry_open(int sandbox_dir);
/* -EADDRINUSE while another supervisor has the name. That of a dead one is taken over. */
int service_registry_claim(int registry, const char *tenant, const char *name);
/* -ENOENT if nobody serves it, and -EAGAIN if too many calls wait. */
int service_registry_call(int registry, const char *tenant, const char *name);
/* Before the claim's socket is closed. */
void service_registry_release(int registry, const char *tenant, const char *name);
