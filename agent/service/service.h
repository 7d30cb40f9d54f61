/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Connections between two sandboxes. The client's supervisor accepts one at a door, and sends its
 * socket to the server's, which judges the client and hands the socket to its relay. The Unix
 * socket between the two, the line, lasts as long as the connection: whoever hangs it up ends both.
 */
#pragma once

#include "agent/enforce/flows.h"
#include "agent/sandbox/supervisor.h"

#define SERVICE_PROTOCOL 1

/* client.c */
/* Opens the doors that the policy needs and that are not open yet. */
int service_client_prepare(struct supervisor *supervisor, const struct policy *policy,
                           struct error *err);
int service_client_fd(const struct supervisor *supervisor);
void service_client_serve(struct supervisor *supervisor);
/* Ends what the filter has cut. True for a report that is logged later, with the server's answer.
 */
bool service_client_hear(struct supervisor *supervisor, const struct kernel_report *report);
/* With `patience_ms`, what the sandbox has sent is still delivered. Without, servers get a reset.
 */
void service_client_close(struct supervisor *supervisor, int patience_ms);

/* server.c */
/* Claims the policy's names. It comes after ingress_open(). */
int service_server_open(struct supervisor *supervisor, struct error *err);
int service_server_fd(const struct supervisor *supervisor);
void service_server_serve(struct supervisor *supervisor);
/* Once the relay is gone. The names stay taken. */
void service_server_hang_up(struct supervisor *supervisor);
void service_server_close(struct supervisor *supervisor);

/* peer.c: the other sandbox, as a flow and its reports carry it. */
struct far_end service_peer(const char *sandbox, const char *tenant, uint16_t source_port);
/* The event borrows from `storage`. */
void service_fill_event(const struct supervisor *supervisor, const struct kernel_report *report,
                        Corpoclaw__Connection *connection, struct buffer *storage);
void service_describe_rule(const struct supervisor *supervisor, const struct kernel_report *report,
                           struct buffer *out);
void service_describe_attempt(const struct supervisor *supervisor,
                              const struct kernel_report *report, struct buffer *out);
/* Fails if any phase of the policy has a service, at either end. */
int policy_refuse_services(const struct policy *policy, const char *what, struct error *err);
