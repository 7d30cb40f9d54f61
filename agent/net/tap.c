/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/net/tap.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <string.h>
#include <sys/ioctl.h>

#include "agent/net/sysctl.h"
#include "base/cleanup.h"
#include "schemas/address.h"

#define TAP_NAME "tap0"

static int add_tap(uid_t owner)
{
	struct ifreq request = { .ifr_name = TAP_NAME,
		                 .ifr_flags = (short)(IFF_TAP | IFF_NO_PI | IFF_VNET_HDR |
		                                      IFF_TUN_EXCL) };
	_cleanup_close_ int fd = open("/dev/net/tun", O_RDWR | O_CLOEXEC);

	if (fd < 0 || ioctl(fd, TUNSETIFF, &request) < 0 ||
	    ioctl(fd, TUNSETOWNER, (unsigned long)owner) < 0 || ioctl(fd, TUNSETPERSIST, 1UL) < 0)
		return -errno;
	return 0;
}

/* Ahead of the namespace's own stack, which so never sees a frame. It needs no module of tc's. */
static int redirect(const struct net_link *link, const char *from, const char *to)
{
	const struct bpf_insn code[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K,
		  .dst_reg = BPF_REG_1,
		  .imm = (int)if_nametoindex(to) },
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_2 },
		{ .code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_redirect },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	_cleanup_close_ int program = bpf_prog_load(BPF_PROG_TYPE_SCHED_CLS, "tap_redirect",
	                                            "Apache-2.0", code, ARRAY_SIZE(code), NULL);

	return program < 0 ? program : net_link_attach_inside(link, from, program);
}

/* Returns the MTU, which is the link's. */
static int bring_up(void)
{
	_cleanup_close_ int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq size = { .ifr_name = NET_LINK_INSIDE };
	struct ifreq state = { .ifr_name = TAP_NAME, .ifr_flags = IFF_UP | IFF_NOARP };

	if (fd < 0 || ioctl(fd, SIOCGIFMTU, &size) < 0)
		return -errno;
	memcpy(size.ifr_name, state.ifr_name, IFNAMSIZ);
	if (ioctl(fd, SIOCSIFMTU, &size) < 0 || ioctl(fd, SIOCSIFFLAGS, &state) < 0)
		return -errno;
	return size.ifr_mtu;
}

static void describe_end(uint32_t slot, uint32_t end, uint8_t *mac, uint8_t *ipv4, uint8_t *ipv6)
{
	const struct address four = address_of_slot4(slot, end), six = address_of_slot6(slot, end);

	memcpy(mac, mac_of_slot(slot, end).bytes, ETH_ALEN);
	memcpy(ipv4, &four.words[3], sizeof(four.words[3]));
	memcpy(ipv6, six.bytes, sizeof(six.bytes));
}

int net_tap_create(const struct net_link *link, uid_t owner, struct corpoclaw_network *out,
                   struct error *err)
{
	_cleanup_(net_link_leave) int home_fd = net_link_enter(link);
	int r = home_fd < 0 ? home_fd : add_tap(owner);
	bool ipv6;

	if (r < 0)
		return error_errno(err, r, "cannot make a tap through /dev/net/tun");
	r = interface_sysctl_set(AF_INET6, TAP_NAME, "disable_ipv6", 1);
	ipv6 = r != -ENOENT;
	r = ipv6 ? r : 0;
	r = r ?: redirect(link, TAP_NAME, NET_LINK_INSIDE);
	r = r ?: redirect(link, NET_LINK_INSIDE, TAP_NAME);
	r = r ?: bring_up();
	if (r < 0)
		return error_errno(err, r, "cannot join a tap to %s", link->name);

	*out = (struct corpoclaw_network){
		.size = sizeof(*out),
		.tap = TAP_NAME,
		.mtu = r,
		.prefix4 = NET_LINK_PREFIX4,
		.prefix6 = ipv6 ? NET_LINK_PREFIX6 : 0,
	};
	describe_end(link->slot, SANDBOX_END_INSIDE, out->mac, out->address4, out->address6);
	describe_end(link->slot, SANDBOX_END_HOST, out->gateway_mac, out->gateway4, out->gateway6);
	return 0;
}
