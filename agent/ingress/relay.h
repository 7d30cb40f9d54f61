/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The child that copies bytes between a published port's clients and the sandbox. It is handed each
 * pair of sockets, and can open nothing itself.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#define RELAY_CONNECTIONS_MAX 256

/*
 * Gives the child copies of the sockets. From now on, an end that it does not finish is a reset.
 * `line`, unless it is -1, is a Unix stream that lasts as long as the connection: the child hangs
 * it up at the end, and resets the connection if the other side hangs up first.
 */
int relay_hand_over(int channel, int client, int server, int line);
/* From the line's other side, before it hangs up: what the client has sent is still delivered. */
void relay_say_farewell(int line);
void relay_reset_on_close(int fd, bool reset);
/* The child's life. Once the channel has ended, it delivers what the sandbox has sent and returns.
 */
int ingress_relay_run(int channel, uid_t id, pid_t parent);
