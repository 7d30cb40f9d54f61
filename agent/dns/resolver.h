/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A sandbox's only resolver: an unprivileged child of its supervisor, under seccomp. It reports
 * each lookup, and holds back its reply until the supervisor has put the addresses in the kernel.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "agent/net/link.h"
#include "policy-compiler/evaluate.h"

#define DNS_ADDRESSES_MAX 64

enum dns_result {
	DNS_RESOLVED,
	DNS_SINKHOLE, /* an unlisted name; addresses[0] stands for it from now on */
	DNS_EMPTY,    /* no usable record of that type */
	DNS_NXDOMAIN,
	DNS_FAILED,
	DNS_UNASKED, /* the child wants leave to ask upstream; resolver_receive() deals with it */
};

enum dns_answer {
	DNS_ANSWER_FAIL, /* SERVFAIL */
	DNS_ANSWER_GIVE,
	DNS_ANSWER_WITHHOLD, /* so that the client asks again; over TCP it fails */
};

struct dns_lookup {
	char name[NAME_SIZE]; /* lower case, printable ASCII, no trailing dot */
	uint16_t type;
	enum dns_result result;
	uint32_t address_count;
	struct address addresses[DNS_ADDRESSES_MAX];
};

struct resolver {
	pid_t pid;
	int channel_fd; /* readable when resolver_receive() has something */
	int udp_fd;
	int tcp_fd;
	uint16_t udp_port; /* the filter turns port 53 of the link's host end into these */
	uint16_t tcp_port;
	const struct policy *policy; /* borrowed from the options, to check reports against */
	const uint32_t *narrowed;    /* the same */
};

#define RESOLVER_INIT { .channel_fd = -1, .udp_fd = -1, .tcp_fd = -1 }

/* Binds the sockets to the host's IPv4 end of an active link. Queries wait there until start. */
int resolver_listen(struct resolver *resolver, const struct net_link *link, struct error *err);

/* For a pod: binds them to port 53 of every address, in the namespace of a side link. */
int resolver_listen_inside(struct resolver *resolver, const struct net_link *link,
                           struct error *err);

struct resolver_options {
	const struct policy *policy;
	/* "ADDR", "ADDR:PORT" or "[ADDR]:PORT", with commas between; NULL for the host's. */
	const char *upstream;
	uid_t id;                   /* user and group to run as */
	bool ipv6;                  /* else AAAA lookups come back empty */
	const char *cluster_domain; /* NULL unless the sandbox is a pod */
	/* Once this is set, only names that stay open go upstream. NULL if it never will be. */
	const uint32_t *narrowed;
};

/* Forks the child, which dies with its caller. Does not wait for it to be ready. */
int resolver_start(struct resolver *resolver, const struct resolver_options *options,
                   struct error *err);
/*
 * Takes one report, checked as if the child were hostile. -EAGAIN: none. -EPIPE: the child died,
 * or was killed here for a report that the policy does not bear out.
 */
int resolver_receive(struct resolver *resolver, struct dns_lookup *out);
/* Once for each report, in order. */
int resolver_acknowledge(struct resolver *resolver, enum dns_answer answer);
/* Ends and reaps the child. New queries wait in the sockets for the next resolver_start(). */
void resolver_pause(struct resolver *resolver);
/* Ends and reaps the child and closes the sockets. */
void resolver_stop(struct resolver *resolver);

/* Whether `upstream` is well formed, for an error before anything starts. */
int resolver_check_upstream(const char *upstream, struct error *err);
/* "A", "AAAA", "TYPE65280"... The text lives in `storage` or is static. */
const char *dns_type_name(uint16_t type, char storage[static 16]);
