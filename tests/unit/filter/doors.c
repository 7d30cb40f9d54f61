/* SPDX-License-Identifier: Apache-2.0 */
/* The way to the broker, and the ways around it. */
#include <poll.h>

#include "agent/broker/doors.h"
#include "agent/net/socket_address.h"
#include "base/fd.h"
#include "tests/unit/filter/door.h"
#include "tests/unit/filter/named.h"
#include "tests/unit/net/netns.h"

#define BROKERED(more) ALLOW("{name: m.example, " BROKER "}, " more)
#define PATIENCE_MS 20000

struct taken {
	int fds[4];
	uint16_t ports[4];
	size_t count;
};

static int take(void *context, Broker__Service service, uint16_t port, int fd)
{
	struct taken *taken = context;

	cr_expect_eq(service, BROKER__SERVICE__SERVICE_HTTPS);
	taken->fds[taken->count] = fd;
	taken->ports[taken->count++] = port;
	return 0;
}

static bool becomes_readable(int fd, int patience_ms)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, patience_ms) == 1;
}

static void expect_echo(int from, int to, struct bytes said)
{
	uint8_t heard[512];

	cr_assert_eq(fd_write_all(from, said.data, said.size), 0);
	cr_assert(becomes_readable(to, PATIENCE_MS));
	cr_assert_eq(fd_read_exact(to, heard, said.size), 0);
	cr_expect_arr_eq(heard, said.data, said.size);
}

/* With real sockets, on a link that ends in this test's namespace. */
FILTER_TEST(a_door_takes_its_sandbox_and_not_the_host)
{
	struct box *box = box_create(BROKERED(""));
	union socket_address place = socket_address_of(address_from_ipv4(INADDR_ANY), 443);
	_cleanup_close_ int rival = netns_socket(NETNS_HERE, AF_INET, SOCK_STREAM);
	_cleanup_close_ int neighbour =
		netns_socket(NETNS_HERE, AF_INET, SOCK_STREAM | SOCK_NONBLOCK);
	_cleanup_close_ int client = netns_socket(box->link.netns_fd, AF_INET, SOCK_STREAM);
	_cleanup_(doors_close) struct doors doors = {};
	_cleanup_close_ int server = -1;
	struct taken taken = {};
	struct error err;

	cr_assert(!bind(rival, &place.any, sizeof(place)) && !listen(rival, 1));
	cr_assert_eq(net_link_activate(&box->link, &err), 0, "%s", err.message);
	cr_assert_eq(doors_open(&doors, box->enforcer, box->policy, take, &taken, &err), 0);
	box_set_policy(box, ALLOW("{name: m.example, ports: [443, 8443], " BROKER "}"));
	cr_assert_eq(doors_open(&doors, box->enforcer, box->policy, take, &taken, &err), 0);
	cr_assert(taken.count == 2 && taken.ports[0] == 443 && taken.ports[1] == 8443);

	cr_assert_eq(getsockname(taken.fds[1], &place.any, &(socklen_t){ sizeof(place) }), 0);
	cr_assert(connect(neighbour, &place.any, sizeof(place)) < 0 && errno == EINPROGRESS);

	place = socket_address_of(address_of_door(DOOR_HTTPS), 8443);
	cr_assert_eq(connect(client, &place.any, sizeof(place)), 0);
	cr_assert(becomes_readable(taken.fds[1], PATIENCE_MS));
	server = accept4(taken.fds[1], &place.any, &(socklen_t){ sizeof(place) }, SOCK_CLOEXEC);
	cr_assert_eq(place.ipv4.sin_addr.s_addr, box->enforcer->state->inside[0].words[3]);
	expect_echo(client, server, client_hello("m.example"));
	expect_echo(server, client, server_hello());
	expect_echo(client, server, TEXT("anything"));
	cr_expect(!becomes_readable(taken.fds[0], 0) && !becomes_readable(taken.fds[1], 0) &&
	          !becomes_readable(rival, 0));
}

FILTER_TEST(a_doors_frames_are_moved_both_ways)
{
	struct box *box = box_create(BROKERED(""));
	struct conversation *seen = TCP_TO(box, HTTPS_DOOR, 443), real = *seen;
	static struct frame moved;

	EXPECT(knock(seen), "reject deny:not_forwarded");
	box_add_door(box, DOOR_HTTPS, 8443);
	box_add_door(box, DOOR_HTTPS, 443);
	real.addresses[IN] = address_of_slot4(box->link.slot, SANDBOX_END_HOST);
	real.ports[IN] = 50001;
	for (enum way way = OUT; way <= IN; way++) {
		uint8_t flags = way == OUT ? SYN : SYN | ACK;

		moved = *frame_build(way == OUT ? seen : &real, way, flags, -1, NOTHING);
		EXPECT(box_filter(box, way, &moved), "pass");
		cr_expect_arr_eq(
			moved.bytes,
			frame_build(way == OUT ? &real : seen, way, flags, -1, NOTHING)->bytes,
			moved.size);
	}
	EXPECT(knock(&real), "drop kill:unlisted");
}

FILTER_TEST(a_brokered_name_passes_at_its_door_alone)
{
	struct box *box = named_box(BROKERED("{name: m.example, cidr: 192.0.2.0/24, " BROKER
	                                     "}, {name: m.example}, "
	                                     "{name: a.example}, {cidr: 0.0.0.0/0, ports: [80]}"));

	box_add_door(box, DOOR_HTTPS, 443);
	box_add_door(box, DOOR_HTTPS, 80);
	box_add_door(box, DOOR_TOOLS, DOOR_SERVICE_PORT);
	box_resolve(box, "m.example", "192.0.2.8");
	box_resolve(box, "a.example", HTTPS_DOOR);
	EXPECT(client_says(shake_hands(TCP_TO(box, HTTPS_DOOR, 443)), client_hello("m.example")),
	       "pass open");
	EXPECT(client_says(shake_hands(TCP_TO(box, HTTPS_DOOR, 443)), GOOD),
	       "drop kill:wrong_server_name");
	EXPECT(knock(UDP_TO(box, HTTPS_DOOR, 443)), "reject deny:quic");
	EXPECT(knock(TCP_TO(box, HTTPS_DOOR, 80)), "drop kill:unlisted");
	EXPECT(knock(TCP_TO(box, TOOLS_DOOR, DOOR_SERVICE_PORT)), "drop kill:unlisted");
	EXPECT(knock(TCP_TO(box, "192.0.2.8", 443)), "drop kill:unlisted");
	EXPECT(client_says(CONNECT(box), client_hello("m.example")), "drop kill:wrong_server_name");
}

FILTER_TEST(a_proxy_opens_no_tunnel_to_a_brokered_name)
{
	struct box *box = box_create(
		BROKERED("{name: a.example}, {cidr: " SERVER ", ports: [3128], proxy: true}"));

	EXPECT(client_says(shake_hands(TCP_TO(box, SERVER, 3128)),
	                   TEXT("CONNECT a.example:443 HTTP/1.1\r\n\r\n")),
	       "pass");
	EXPECT(client_says(shake_hands(TCP_TO(box, SERVER, 3128)),
	                   TEXT("CONNECT m.example:443 HTTP/1.1\r\n\r\n")),
	       "drop kill:unlisted_target");
}

FILTER_TEST(a_name_with_https_and_ssh_turns_a_client_to_its_other_address)
{
	struct box *box = box_create(BROKERED(
		"{name: m.example, ports: 22, tls: false, stays_open: true, broker: {ssh: "
		"{from_file: /k, "
		"users: git, host_keys: ssh-ed25519 "
		"AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g}}}"));

	box_add_door(box, DOOR_HTTPS, 443);
	box_add_door(box, DOOR_SSH_AGENT, DOOR_SERVICE_PORT);
	box_resolve(box, "m.example", SERVER);
	EXPECT(knock(TCP_TO(box, HTTPS_DOOR, 22)), "reject deny:other_address");
	EXPECT(knock(TCP_TO(box, SERVER, 22)), "pass open");
	EXPECT(knock(TCP_TO(box, SERVER, 443)), "reject deny:other_address");
	EXPECT(knock(TCP_TO(box, HTTPS_DOOR, 443)), "pass");
	EXPECT(knock(TCP_TO(box, SERVER, 80)), "drop kill:unlisted");
	enforcer_narrow(box->enforcer);
	EXPECT(knock(TCP_TO(box, SSH_DOOR, DOOR_SERVICE_PORT)), "pass open");
	EXPECT(knock(TCP_TO(box, HTTPS_DOOR, 443)), "reject deny:narrowed");
}
