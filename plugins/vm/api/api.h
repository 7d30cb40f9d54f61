/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What Firecracker and Cloud Hypervisor have in common: each is told what to do over HTTP, and
 * reaches its guest through a vsock socket. Both sockets are in one folder of the jail.
 */
#pragma once

#include "plugins/vm/api/http.h"
#include "plugins/vm/vmm.h"
#include "schemas/guest_protocol.h"

/* Names inside the jail. A snapshot holds them, so they never change. */
#define API_FOLDER "/sockets"
#define API_SOCKET API_FOLDER "/api.sock"
#define API_VSOCK API_FOLDER "/vsock.sock"
#define API_KERNEL "/kernel"
#define API_INITRAMFS "/initramfs"
#define API_ROOT_DISK "/root.img"
#define API_OWN_DISK "/own.img"
#define API_SNAPSHOT "/snapshot"

#define API_GUEST_CID 3
#define API_SAVE_PATIENCE_MS (15 * 60 * 1000L)
#define API_KERNEL_ARGUMENTS VM_KERNEL_ARGUMENTS " " GUEST_CHANNEL_VSOCK

/* All the text in a request that is not a constant. */
struct api_link {
	const char *tap;
	char mac[sizeof("00:00:00:00:00:00")];
};

struct api_version {
	const char *path;  /* to GET */
	const char *field; /* of the answer */
	const char *number;
	const char *reason; /* what it does that an older one does not */
};

/* Refuses a tap whose name is more than letters and digits. */
int api_describe_link(const struct corpoclaw_network *network, struct api_link *out,
                      struct error *err);
/* For the caller to free; NULL unless the machine is restored. `name` starts with a slash. */
char *api_snapshot_file(const struct corpoclaw_machine *machine, const char *name);
/*
 * Refuses a host whose /dev/kvm does not open. Makes the folder that the jail shows as API_FOLDER,
 * whose path the caller frees, and sets vm->vsock_path.
 */
int api_prepare(struct vm *vm, char **path, struct error *err);
/*
 * Waits for the VMM's socket, and sets vm->api_fd. Refuses a VMM that is privileged, is outside the
 * sandbox's cgroup, or is older than `oldest`. Returns its pid.
 */
int api_connect(struct vm *vm, const char *folder, const struct api_version *oldest,
                struct error *err);
/* Sends the body that json_pack() makes of `format`. */
int api_send(struct vm *vm, struct error *err, const struct http_request *request,
             const char *format, ...);

#define API_PUT(where) (&(const struct http_request){ .method = "PUT", .path = (where) })
