/* SPDX-License-Identifier: Apache-2.0 */
/* Requests to a server that one pinned CA vouches for, each on a connection of its own. */
#pragma once

#include <openssl/ssl.h>

#include "base/buffer.h"
#include "keys/address.h"

struct https {
	char *authority;
	char *host;
	char *port;
	char *prefix;           /* of every path */
	struct key_address via; /* if it has a size, the host's name is not looked up */
	SSL_CTX *tls;
	char *cookie; /* the session's, as NAME=VALUE, once the server has set it */
};

/* `via` may be NULL. */
int https_open(struct https *server, const char *url, const char *ca_file, const char *via,
               struct error *err);
/* A POST of JSON, or with no body a GET. Returns the status. */
int https_call(struct https *server, const char *path, const char *body, struct buffer *reply,
               struct error *err);
void https_close(struct https *server);
