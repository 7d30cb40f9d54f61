/* SPDX-License-Identifier: Apache-2.0 */
/* The real child, between a client in a sandbox's namespace and the zone. The test supervises. */
#include <sys/select.h>

#include <ares.h>
#include <criterion/criterion.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "agent/dns/server.h"
#include "base/alloc.h"
#include "base/fd.h"
#include "base/identity.h"
#include "schemas/address_text.h"
#include "tests/unit/dns/fixture.h"
#include "tests/unit/net/netns.h"
#include "tests/unit/policy/sample.h"
#include "tests/unit/timeout.h"

#define PATIENCE_MS 20000
#define QUIET_MS 100

static struct net_link sandbox;
static struct zone zone;
static struct resolver resolver = RESOLVER_INIT;
static struct resolver_options options = { .upstream = ZONE_SERVER, .id = NOBODY, .ipv6 = true };
static struct dns_lookup reported;
static unsigned int report_count;
static bool granting = true;

struct reply {
	int code;
	bool truncated;
	int count;
	int ttl;
	size_t size;
	struct address_text first;
};

static void set_up(void)
{
	struct error err;

	netns_isolate();
	setenv("LOCALDOMAIN", "Corp.Test. svc.cluster.test", 1);
	sandbox = netns_add_sandbox();
	zone_open(&zone);
	options.policy = dns_test_policy("kill");
	cr_assert_eq(resolver_listen(&resolver, &sandbox, &err), 0, "%s", err.message);
}

static void tear_down(void)
{
	resolver_stop(&resolver);
}

TestSuite(dns_resolver, .init = set_up, .fini = tear_down, .timeout = TEST_TIMEOUT_S);

static void start(void)
{
	struct error err;

	if (!resolver.pid)
		cr_assert_eq(resolver_start(&resolver, &options, &err), 0, "%s", err.message);
}

static bool readable(int fd, int wait_ms)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, wait_ms) == 1;
}

static void supervise_until_readable(int fd)
{
	start();
	for (;;) {
		struct pollfd fds[] = { { fd, POLLIN, 0 },
			                { resolver.channel_fd, POLLIN, 0 },
			                { zone.udp_fd, POLLIN, 0 },
			                { zone.tcp_fd, POLLIN, 0 } };

		cr_assert_gt(poll(fds, ARRAY_SIZE(fds), PATIENCE_MS), 0);
		zone_serve(&zone);
		if (fds[0].revents)
			return;
		if (fds[1].revents) {
			int r = resolver_receive(&resolver, &reported);

			if (r == -EAGAIN && options.narrowed)
				continue;
			cr_assert_eq(r, 0);
			cr_assert_eq(resolver_acknowledge(&resolver, granting), 0);
			report_count++;
		}
	}
}

static int dial_from(int netns_fd, int type)
{
	const struct sockaddr_in place = {
		.sin_family = AF_INET,
		.sin_port = htons(type == SOCK_DGRAM ? resolver.udp_port : resolver.tcp_port),
		.sin_addr.s_addr = address_of_slot4(sandbox.slot, SANDBOX_END_HOST).words[3],
	};
	int fd = netns_socket(netns_fd, AF_INET, type);

	cr_assert_eq(connect(fd, (const void *)&place, sizeof(place)), 0);
	return fd;
}

static int dial(int type)
{
	return dial_from(sandbox.netns_fd, type);
}

static bool is_stream(int fd)
{
	int type;

	getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){ sizeof(type) });
	return type == SOCK_STREAM;
}

static void send_query(int fd, const char *name, uint16_t type, int edns_size)
{
	_cleanup_buffer_ struct buffer query = dns_test_query(name, type, edns_size);

	if (is_stream(fd))
		cr_assert_eq(fd_write_all(fd, &(uint16_t){ htons(query.size) }, 2), 0);
	cr_assert_eq(fd_write_all(fd, query.data, query.size), 0);
}

static struct reply await_reply(int fd)
{
	uint8_t bytes[DNS_REPLY_MAX];
	struct ares_addrttl ipv4;
	struct ares_addr6ttl ipv6;
	struct reply reply = {};
	uint16_t length = UINT16_MAX;
	int count = 1;

	supervise_until_readable(fd);
	if (is_stream(fd))
		cr_assert_eq(fd_read_exact(fd, &length, 2), 0);
	reply.size = read(fd, bytes, MIN(ntohs(length), sizeof(bytes)));
	cr_assert(reply.size >= NS_HFIXEDSZ && bytes[0] == 0x12 && bytes[1] == 0x34);
	reply.code = bytes[3] & 0xf;
	reply.truncated = bytes[2] & 0x02;
	reply.count = bytes[7];
	if (ares_parse_a_reply(bytes, (int)reply.size, NULL, &ipv4, &count) == 0 && count) {
		inet_ntop(AF_INET, &ipv4.ipaddr, reply.first.text, sizeof(reply.first.text));
		reply.ttl = ipv4.ttl;
	} else if (ares_parse_aaaa_reply(bytes, (int)reply.size, NULL, &ipv6, &(int){ 1 }) == 0) {
		inet_ntop(AF_INET6, &ipv6.ip6addr, reply.first.text, sizeof(reply.first.text));
	}
	return reply;
}

static struct reply ask_over(int socket_type, const char *name, uint16_t type, int edns_size)
{
	_cleanup_close_ int fd = dial(socket_type);

	send_query(fd, name, type, edns_size);
	return await_reply(fd);
}

static struct reply ask(const char *name, uint16_t type)
{
	return ask_over(SOCK_DGRAM, name, type, 0);
}

static void assert_only(struct reply reply, const char *address)
{
	cr_assert(reply.code == ns_r_noerror && reply.count == 1, "%d, %d", reply.code,
	          reply.count);
	cr_assert_str_eq(reply.first.text, address);
	cr_assert_eq(reported.address_count, 1);
	cr_assert_str_eq(address_format(&reported.addresses[0]).text, address);
}

static void assert_none(struct reply reply, int code, enum dns_result result)
{
	cr_assert(reply.code == code && !reply.count, "%s: %d", reported.name, reply.code);
	cr_assert_eq(reported.result, result);
}

static void use_policy(const char *text)
{
	policy_free((struct policy *)options.policy);
	options.policy = sample_compile(text);
}

Test(dns_resolver, a_brokered_name_leads_to_the_door_without_upstream)
{
	use_policy(ALLOW("{name: plain.example, broker: {requests: [GET /]}}"));
	assert_only(ask("plain.example", ns_t_a), "192.88.99.252");
	assert_none(ask("plain.example", ns_t_aaaa), ns_r_noerror, DNS_EMPTY);
	cr_expect_eq(zone.query_count, 0);
}

Test(dns_resolver, once_narrowed_only_names_that_stay_open_go_upstream)
{
	static uint32_t narrowed;

	use_policy(V1
	           "egress: {on_violation: audit, allow: [{name: plain.example, stays_open: true}, "
	           "{name: rotating.example}]}");
	options.narrowed = &narrowed;
	assert_only(ask("rotating.example", ns_t_a), "203.0.113.1");
	narrowed = 1;
	assert_none(ask("rotating.example", ns_t_a), ns_r_nxdomain, DNS_NXDOMAIN);
	assert_none(ask("unlisted.example", ns_t_a), ns_r_nxdomain, DNS_NXDOMAIN);
	cr_expect_eq(zone.query_count, 1);
	assert_only(ask("plain.example", ns_t_a), "203.0.113.10");
}

Test(dns_resolver, the_reply_waits_until_the_addresses_are_in_the_kernel)
{
	int fd = dial(SOCK_DGRAM);

	send_query(fd, "plain.example", ns_t_a, 0);
	start();
	cr_assert(readable(zone.udp_fd, PATIENCE_MS));
	zone_serve(&zone);
	cr_assert(readable(resolver.channel_fd, PATIENCE_MS));
	cr_assert_eq(resolver_receive(&resolver, &reported), 0);
	cr_assert_eq(resolver_receive(&resolver, &(struct dns_lookup){}), -EAGAIN);
	cr_assert_not(readable(fd, QUIET_MS));
	resolver_acknowledge(&resolver, true);
	assert_only(await_reply(fd), "203.0.113.10");

	granting = false;
	assert_none(ask("plain.example", ns_t_a), ns_r_servfail, DNS_RESOLVED);
}

Test(dns_resolver, upstream_hears_nothing_of_the_workloads_making)
{
	_cleanup_buffer_ struct buffer query = dns_test_query("PlAiN.eXaMpLe", ns_t_a, 4000);
	_cleanup_buffer_ struct buffer own = dns_test_query("plain.example", ns_t_a, DNS_UDP_MAX);
	int fd = dial(SOCK_DGRAM);

	query.data[3] = 0x70; /* Z, AD and CD */
	query.data[query.size - 1] = 10;
	buffer_append(&query, "\xfd\xe9\0\6secret", 10);
	cr_assert_eq(fd_write_all(fd, query.data, query.size), 0);
	assert_only(await_reply(fd), "203.0.113.10");
	cr_assert_str_eq(reported.name, "plain.example");
	cr_assert_eq(zone.last_query.size, own.size);
	cr_assert_arr_eq(zone.last_query.data + 2, own.data + 2, own.size - 2);
}

Test(dns_resolver, other_names_and_types_never_go_upstream)
{
	assert_only(ask("secret.plain.example", ns_t_a), "240.204.0.1");
	cr_assert_eq(reported.result, DNS_SINKHOLE);
	assert_only(ask("plain\\.example.test", ns_t_a), "240.204.0.2");
	assert_only(ask("SECRET.plain.example", ns_t_a), "240.204.0.1");
	assert_none(ask("secret.plain.example", ns_t_aaaa), ns_r_noerror, DNS_EMPTY);
	assert_none(ask("secret.plain.example", ns_t_txt), ns_r_noerror, DNS_EMPTY);
	assert_none(ask("plain.example", ns_t_txt), ns_r_noerror, DNS_EMPTY);
	assert_none(ask("plain.example", ns_t_any), ns_r_noerror, DNS_EMPTY);
	cr_assert_eq(zone.query_count, 0);
	assert_only(ask("plain.example", ns_t_a), "203.0.113.10");
	cr_assert_eq(zone.query_count, 1);
}

Test(dns_resolver, search_forms_and_noise_get_nxdomain)
{
	static const char *const names[] = {
		"plain.example.corp.test",
		"noise.example.svc.cluster.test",
		"noise.example",
		"wpad",
		"",
		"10.113.0.203.in-addr.arpa",
		"1.0.ip6.arpa",
		"app.localhost",
		"plain\\.example",
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		assert_none(ask(names[i], ns_t_a), ns_r_nxdomain, DNS_NXDOMAIN);
		assert_none(ask(names[i], ns_t_aaaa), ns_r_nxdomain, DNS_NXDOMAIN);
	}
	assert_only(ask("plain.example.evil.test", ns_t_a), "240.204.0.1");
	cr_assert_eq(zone.query_count, 0);
}

Test(dns_resolver, private_and_local_addresses_need_a_cidr)
{
	assert_only(ask("mixed.example", ns_t_a), "203.0.113.11");
	assert_only(ask("inner.example", ns_t_a), "10.1.2.3");
}

Test(dns_resolver, audit_resolves_unlisted_names_to_public_addresses)
{
	policy_free((struct policy *)options.policy);
	options.policy = dns_test_policy("audit");
	assert_only(ask("unlisted.example", ns_t_a), "203.0.113.11");
	assert_none(ask("noise.example", ns_t_a), ns_r_nxdomain, DNS_NXDOMAIN);
	assert_only(ask("odd\\ name.example", ns_t_a), "240.204.0.1");
	cr_assert_eq(zone.query_count, 1);
}

Test(dns_resolver, no_aaaa_without_ipv6)
{
	netns_add_neighbour("uplink", 1, true);
	options.ipv6 = false;
	assert_none(ask("plain.example", ns_t_aaaa), ns_r_noerror, DNS_EMPTY);
	cr_assert_eq(zone.query_count, 0);
}

Test(dns_resolver, no_aaaa_without_a_route_to_it)
{
	assert_none(ask("plain.example", ns_t_aaaa), ns_r_noerror, DNS_EMPTY);
	netns_add_neighbour("uplink", 1, true);
	assert_only(ask("plain.example", ns_t_aaaa), "2001:db8:1::10");
}

Test(dns_resolver, rotating_answers_with_ttl_0_are_each_reported)
{
	assert_only(ask("rotating.example", ns_t_a), "203.0.113.1");
	assert_only(ask("rotating.example", ns_t_a), "203.0.113.2");
	cr_assert_eq(ask("rotating.example", ns_t_a).ttl, 0);
	cr_assert_eq(ask("plain.example", ns_t_a).ttl, 60);
}

Test(dns_resolver, a_long_chain_is_flattened_and_truncation_leads_to_tcp)
{
	struct reply reply = ask("chain.example", ns_t_a);

	cr_assert(reply.truncated && reply.size <= NS_PACKETSZ && reply.count == 30);
	cr_assert_eq(reply.ttl, 20);
	reply = ask_over(SOCK_DGRAM, "chain.example", ns_t_a, 4096);
	cr_assert(!reply.truncated && reply.count == DNS_ADDRESSES_MAX);
	reply = ask_over(SOCK_STREAM, "chain.example", ns_t_a, 0);
	cr_assert(!reply.truncated && reply.count == DNS_ADDRESSES_MAX);
	cr_assert_str_eq(reply.first.text, "203.0.113.1");
	cr_assert_str_eq(reported.name, "chain.example");
}

Test(dns_resolver, glibc_resolves_through_a_search_list_and_tcp)
{
	_cleanup_buffer_ struct buffer output = {};
	FILE *client;

	netns_shell(sandbox.netns_fd,
	            "nft 'table ip port53 { chain out { type nat hook output priority 0;"
	            "udp dport 53 dnat to :%u; tcp dport 53 dnat to :%u; }; }'",
	            resolver.udp_port, resolver.tcp_port);
	start();
	setenv("RESOLVER",
	       address_format((struct address[]){ address_of_slot4(sandbox.slot, 1) }).text, 1);
	buffer_printf(
		&output,
		"nsenter --net=/proc/self/fd/%d unshare --mount sh -c 'mount -t tmpfs tmpfs /etc &&"
		"echo nameserver $RESOLVER > /etc/resolv.conf &&"
		"RES_OPTIONS=ndots:5 getent -s dns ahostsv4 chain.example' | grep -c STREAM",
		dup(sandbox.netns_fd));
	client = popen(output.data, "r"); /* NOLINT(cert-env33-c) */
	if (!client)
		abort();
	supervise_until_readable(fileno(client));
	buffer_truncate(&output, 0);
	fd_read_all(fileno(client), 100, &output);
	pclose(client);
	cr_assert_str_eq(output.data, "64\n");
	cr_assert_eq(report_count, 4, "two search forms, then UDP and TCP");
}

Test(dns_resolver, upstream_failures_are_passed_on_and_stall_no_other_name)
{
	int slow = dial(SOCK_DGRAM);

	send_query(slow, "silent.example", ns_t_a, 0);
	assert_none(ask("gone.example", ns_t_a), ns_r_nxdomain, DNS_NXDOMAIN);
	assert_none(ask("broken.example", ns_t_a), ns_r_servfail, DNS_FAILED);
	assert_none(await_reply(slow), ns_r_servfail, DNS_FAILED);
}

Test(dns_resolver, a_burst_is_reported_in_full_and_barely_heard_upstream)
{
	int fd = dial(SOCK_STREAM);

	for (int i = 0; i < 1000; i++)
		send_query(fd, "plain.example", ns_t_a, 0);
	shutdown(fd, SHUT_WR);
	for (int i = 0; i < 1000; i++)
		assert_only(await_reply(fd), "203.0.113.10");
	cr_assert_eq(report_count, 1000);
	cr_assert_lt(zone.query_count, 20);
}

Test(dns_resolver, idle_connections_hold_up_only_further_connections)
{
	int idle[SERVER_STREAMS_MAX], late;

	for (size_t i = 0; i < ARRAY_SIZE(idle); i++)
		idle[i] = dial(SOCK_STREAM);
	late = dial(SOCK_STREAM);
	send_query(late, "late.test", ns_t_a, 0);
	assert_only(ask("plain.example", ns_t_a), "203.0.113.10");
	cr_assert_not(readable(resolver.channel_fd, QUIET_MS));
	close(idle[0]);
	assert_only(await_reply(late), "240.204.0.1");
}

Test(dns_resolver, garbage_gets_formerr_and_the_hosts_own_users_get_nothing)
{
	int fd = dial(SOCK_DGRAM);

	send_query(dial_from(NETNS_HERE, SOCK_DGRAM), "a.test", ns_t_a, 0);
	send_query(dial_from(NETNS_HERE, SOCK_STREAM), "b.test", ns_t_a, 0);
	cr_assert_eq(fd_write_all(fd, "\x12\x34\1\0\0\1\0\0\0\0\0\0\xc0\x0c", 14), 0);
	cr_assert_eq(await_reply(fd).code, ns_r_formerr);
	assert_only(ask_over(SOCK_STREAM, "c.test", ns_t_a, 0), "240.204.0.1");
	cr_assert_eq(report_count, 1);
}

Test(dns_resolver, the_child_is_confined)
{
	const char *status;

	cr_assert_neq(mmap(NULL, 1, PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0), MAP_FAILED);
	ask("a.test", ns_t_a);
	status = netns_shell(
		NETNS_HERE,
		"cd /proc/%d; cat status; stat -c 'Owner %%u' mem; echo Open $(ls fd | wc -l);"
		"echo Shared $(grep -c '^[^ ]* ...s' maps)",
		resolver.pid);
	for (const char *const *line =
	             (const char *const[]){
			     "Uid:\t65534\t65534\t65534\t65534", "Gid:\t65534\t65534\t65534\t65534",
			     "CapPrm:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2",
			     "Owner 0\n", "Open 6\n", "Shared 0\n", NULL };
	     *line; line++)
		cr_assert(strstr(status, *line), "%s", *line);
	kill(resolver.pid, SIGKILL);
	cr_assert(readable(resolver.channel_fd, PATIENCE_MS));
	cr_assert_eq(resolver_receive(&resolver, &reported), -EPIPE);

	options.id = 0;
	cr_assert_eq(resolver_start(&resolver, &options, NULL), -EINVAL);
}

Test(dns_resolver, the_child_dies_with_its_supervisor)
{
	int fd = dial(SOCK_DGRAM), status;

	prctl(PR_SET_CHILD_SUBREAPER, 1);
	send_query(fd, "a.test", ns_t_a, 0);
	if (fork() == 0) {
		/* A bystander keeps the channel open, so only the signal can end the child. */
		if (resolver_start(&resolver, &options, NULL) == 0 &&
		    readable(resolver.channel_fd, PATIENCE_MS) && fork() == 0)
			readable(-1, 10 * QUIET_MS);
		_exit(0);
	}
	while (wait(&status) > 0 && !WIFSIGNALED(status))
		continue;
	cr_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
}
