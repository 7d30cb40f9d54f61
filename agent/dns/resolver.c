/* SPDX-License-Identifier: Apache-2.0 */
/* The supervisor's side. */
#include "agent/dns/resolver.h"

#include <netinet/in.h>
#include <string.h>

#include "agent/confine/confine.h"
#include "agent/dns/names.h"
#include "agent/dns/server.h"
#include "agent/net/socket_address.h"

#define BACKLOG 256
#define CHANNEL_BUFFER (256 << 10) /* holds an acknowledgement for every request in flight */

/* Returns the socket. */
static int bind_to_link(const struct net_link *link, int type, uint16_t *port)
{
	struct sockaddr_in place = {
		.sin_family = AF_INET,
		.sin_addr.s_addr = address_of_slot4(link->slot, SANDBOX_END_HOST).words[3],
	};
	_cleanup_close_ int fd = socket(AF_INET, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	socklen_t size = sizeof(place);

	if (fd < 0 ||
	    setsockopt(fd, SOL_SOCKET, SO_BINDTOIFINDEX, &link->ifindex, sizeof(link->ifindex)) <
	            0 ||
	    bind(fd, (struct sockaddr *)&place, size) < 0 ||
	    getsockname(fd, (struct sockaddr *)&place, &size) < 0 ||
	    (type == SOCK_STREAM && listen(fd, BACKLOG) < 0))
		return -errno;
	*port = ntohs(place.sin_port);
	return TAKE_FD(fd);
}

int resolver_listen(struct resolver *resolver, const struct net_link *link, struct error *err)
{
	_cleanup_close_ int udp_fd = bind_to_link(link, SOCK_DGRAM, &resolver->udp_port);
	_cleanup_close_ int tcp_fd = bind_to_link(link, SOCK_STREAM, &resolver->tcp_port);

	if (udp_fd < 0 || tcp_fd < 0)
		return error_errno(err, MIN(udp_fd, tcp_fd), "cannot listen for DNS on %s",
		                   link->name);
	resolver->udp_fd = TAKE_FD(udp_fd);
	resolver->tcp_fd = TAKE_FD(tcp_fd);
	return 0;
}

/* Returns the socket. It answers from whichever address was asked. */
static int bind_to_all(bool ipv6, int type)
{
	const union socket_address place = socket_address_of(
		ipv6 ? (struct address){} : address_from_ipv4(INADDR_ANY), NS_DEFAULTPORT);
	_cleanup_close_ int fd =
		socket(place.any.sa_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0 || socket_switch_on(fd, SOL_IP, IP_TRANSPARENT) < 0 ||
	    (type == SOCK_DGRAM && (ipv6 ? socket_switch_on(fd, SOL_IPV6, IPV6_RECVPKTINFO)
	                                 : socket_switch_on(fd, SOL_IP, IP_PKTINFO)) < 0) ||
	    bind(fd, &place.any, sizeof(place)) < 0 ||
	    (type == SOCK_STREAM && listen(fd, BACKLOG) < 0))
		return -errno;
	return TAKE_FD(fd);
}

int resolver_listen_inside(struct resolver *resolver, const struct net_link *link,
                           struct error *err)
{
	_cleanup_(net_link_leave) int home_fd = net_link_enter(link);
	_cleanup_close_ int udp_fd = home_fd < 0 ? home_fd : bind_to_all(link->ipv6, SOCK_DGRAM);
	_cleanup_close_ int tcp_fd = home_fd < 0 ? home_fd : bind_to_all(link->ipv6, SOCK_STREAM);

	if (udp_fd < 0 || tcp_fd < 0)
		return error_errno(err, MIN(udp_fd, tcp_fd), "cannot listen for DNS behind %s",
		                   link->name);
	resolver->udp_fd = TAKE_FD(udp_fd);
	resolver->tcp_fd = TAKE_FD(tcp_fd);
	return 0;
}

int resolver_start(struct resolver *resolver, const struct resolver_options *options,
                   struct error *err)
{
	int r = resolver_check_upstream(options->upstream, err);
	pid_t parent = getpid(), pid;

	if (r < 0)
		return r;
	if (options->id == 0 || options->id == (uid_t)-1)
		return error_set(err, EINVAL, "the resolver needs an unprivileged user");
	pid = confine_fork(&resolver->channel_fd);
	if (pid < 0)
		return error_errno(err, pid, "cannot start the resolver");
	if (pid == 0)
		_exit(-server_run(resolver, options, parent));
	setsockopt(resolver->channel_fd, SOL_SOCKET, SO_SNDBUFFORCE, &(int){ CHANNEL_BUFFER },
	           sizeof(int));
	resolver->pid = pid;
	resolver->policy = options->policy;
	resolver->narrowed = options->narrowed;
	return 0;
}

/* The child shares no memory with us, and a hook may set the flag at any moment. */
static int answer_request_for_leave(struct resolver *resolver)
{
	bool narrowed = __atomic_load_n(resolver->narrowed, __ATOMIC_ACQUIRE);

	return resolver_acknowledge(resolver, narrowed ? DNS_ANSWER_FAIL : DNS_ANSWER_GIVE);
}

int resolver_receive(struct resolver *resolver, struct dns_lookup *out)
{
	ssize_t size;

	if (!resolver->pid)
		return -EPIPE;
	size = recv(resolver->channel_fd, out, sizeof(*out), MSG_DONTWAIT | MSG_TRUNC);
	if (size < 0 && (errno == EAGAIN || errno == EINTR))
		return -EAGAIN;
	if (size == sizeof(*out) && out->result == DNS_UNASKED && resolver->narrowed)
		return answer_request_for_leave(resolver) ?: -EAGAIN;
	if (size != sizeof(*out) || !lookup_is_sound(resolver->policy, out)) {
		confine_end_child(&resolver->pid);
		return -EPIPE;
	}
	/* So that the name can serve as a map's key. */
	memset(out->name + strlen(out->name), 0, sizeof(out->name) - strlen(out->name));
	return 0;
}

int resolver_acknowledge(struct resolver *resolver, enum dns_answer answer)
{
	if (send(resolver->channel_fd, &(uint8_t){ answer }, 1, MSG_DONTWAIT | MSG_NOSIGNAL) == 1)
		return 0;
	confine_end_child(&resolver->pid);
	return -EPIPE;
}

void resolver_pause(struct resolver *resolver)
{
	confine_end_child(&resolver->pid);
	closep(&resolver->channel_fd);
}

void resolver_stop(struct resolver *resolver)
{
	resolver_pause(resolver);
	closep(&resolver->udp_fd);
	closep(&resolver->tcp_fd);
}
