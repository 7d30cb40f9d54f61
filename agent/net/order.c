/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/net/order.h"

#include <bpf/libbpf.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <string.h>
#include <sys/syscall.h>

#include "agent/net/netlink.h"
#include "agent/net/tcx.h"

/* Of filters with one priority the newest runs first. Cilium replaces whichever has handle 1. */
#define FILTER_PRIORITY 1
#define FILTER_HANDLE 0xcc1a
#define TCX_PROGRAMS_MAX 64
#define NOT_BPF UINT32_MAX

static const struct {
	int tcx;
	enum bpf_tc_attach_point clsact;
	uint32_t parent;
	const char *words;
} hooks[] = {
	{ ATTACH_TCX_INGRESS, BPF_TC_INGRESS, TC_H_MAKE(TC_H_CLSACT, TC_H_MIN_INGRESS), "leaves" },
	{ ATTACH_TCX_EGRESS, BPF_TC_EGRESS, TC_H_MAKE(TC_H_CLSACT, TC_H_MIN_EGRESS), "enters" },
};

static int describe_program(int fd, struct bpf_prog_info *info)
{
	*info = (struct bpf_prog_info){};
	return bpf_obj_get_info_by_fd(fd, info, &(uint32_t){ sizeof(*info) });
}

/* `ids` starts zeroed. The kernel writes to fields that our libbpf has no room for. */
static int list_tcx(int ifindex, size_t hook, uint32_t ids[TCX_PROGRAMS_MAX])
{
	union bpf_attr request;

	memset(&request, 0, sizeof(request));
	request.query.target_fd = ifindex;
	request.query.attach_type = hooks[hook].tcx;
	request.query.prog_ids = (uintptr_t)ids;
	request.query.prog_cnt = TCX_PROGRAMS_MAX;
	/* Without tcx it is EINVAL, and some kernels say ENOENT for an empty hook. */
	if (syscall(SYS_bpf, BPF_PROG_QUERY, &request, sizeof(request)) < 0 && errno != EINVAL &&
	    errno != ENOENT)
		return -errno;
	return 0;
}

/* They come in the order in which they run, each priority led by an entry with no handle. */
static int note_first_filter(const struct nlmsghdr *message, void *context)
{
	const struct tcmsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *kind = netlink_find(message, sizeof(*header), TCA_KIND);
	const struct nlattr *options = netlink_find(message, sizeof(*header), TCA_OPTIONS);
	const struct nlattr *program = NULL;
	uint32_t *id = context;

	if (*id || !header->tcm_handle)
		return MNL_CB_OK;
	if (kind && !strcmp(mnl_attr_get_str(kind), "bpf"))
		program = netlink_find_nested(options, TCA_BPF_ID);
	*id = program ? mnl_attr_get_u32(program) : NOT_BPF;
	return MNL_CB_OK;
}

static int first_of_clsact(int ifindex, size_t hook, uint32_t *id)
{
	const struct tcmsg header = { .tcm_ifindex = ifindex, .tcm_parent = hooks[hook].parent };
	_cleanup_netlink_ struct netlink netlink = {};
	int r = netlink_open(&netlink, NETLINK_ROUTE);

	if (r < 0)
		return r;
	mnl_attr_put_u32(
		netlink_begin(&netlink, RTM_GETTFILTER, NLM_F_DUMP, &header, sizeof(header)),
		TCA_CHAIN, 0);
	return netlink_call(&netlink, note_first_filter, id);
}

static int refuse_order(const struct foreign_link *link, size_t hook, uint32_t first,
                        struct error *err)
{
	_cleanup_close_ int fd = first ? bpf_prog_get_fd_by_id(first) : -1;
	struct bpf_prog_info info;

	if (fd < 0 || describe_program(fd, &info) < 0)
		return error_set(err, EPERM,
		                 "on %s the filter is no longer the first to see what %s the pod",
		                 link->name, hooks[hook].words);
	return error_set(err, EPERM,
	                 "on %s the program '%s' (id %u), and not the filter, is the first to see "
	                 "what %s the pod",
	                 link->name, info.name, first, hooks[hook].words);
}

int order_verify(const struct foreign_link *link, struct error *err)
{
	for (size_t hook = 0; hook < ARRAY_SIZE(hooks); hook++) {
		uint32_t ids[TCX_PROGRAMS_MAX] = {};
		int r = list_tcx(link->ifindex, hook, ids);
		uint32_t first = ids[0];

		if (!r && !first && link->clsact)
			r = first_of_clsact(link->ifindex, hook, &first);
		if (r < 0)
			return error_errno(err, r, "cannot verify the order of the programs on %s",
			                   link->name);
		if (!first || first != link->programs[hook])
			return refuse_order(link, hook, first, err);
	}
	return 0;
}

/* An `ingress` qdisc in clsact's place has one hook for both, which order_verify() then shows. */
static int attach_clsact(int ifindex, size_t hook, int program_fd, uint32_t flags)
{
	LIBBPF_OPTS(bpf_tc_hook, place, .ifindex = ifindex, .attach_point = hooks[hook].clsact);
	LIBBPF_OPTS(bpf_tc_opts, filter, .prog_fd = program_fd, .flags = flags,
	            .handle = FILTER_HANDLE, .priority = FILTER_PRIORITY);
	int r = bpf_tc_hook_create(&place);

	return r < 0 && r != -EEXIST ? r : bpf_tc_attach(&place, &filter);
}

int foreign_link_attach(struct foreign_link *link, int from_sandbox_fd, int to_sandbox_fd,
                        struct error *err)
{
	const int fds[] = { from_sandbox_fd, to_sandbox_fd };

	for (size_t hook = 0; hook < ARRAY_SIZE(hooks); hook++) {
		struct bpf_prog_info info;
		int r = describe_program(fds[hook], &info);

		if (!r && !link->clsact) {
			r = attach_tcx(link->ifindex, fds[hook], hooks[hook].tcx);
			link->clsact = r == -EINVAL && hook == 0;
		}
		if (link->clsact)
			r = attach_clsact(link->ifindex, hook, fds[hook], 0);
		if (r < 0)
			return error_errno(
				err, r, "cannot put the filter first on %s through %s", link->name,
				link->clsact ? "clsact, where it needs priority 1 and no "
					       "`ingress` qdisc"
					     : "tcx");
		link->programs[hook] = info.id;
	}
	return order_verify(link, err);
}

bool foreign_link_carries(int ifindex, int from_sandbox_fd)
{
	LIBBPF_OPTS(bpf_tc_hook, place, .ifindex = ifindex, .attach_point = hooks[0].clsact);
	LIBBPF_OPTS(bpf_tc_opts, filter, .handle = FILTER_HANDLE, .priority = FILTER_PRIORITY);
	uint32_t ids[TCX_PROGRAMS_MAX] = {};
	struct bpf_prog_info ours;
	int r;

	if (describe_program(from_sandbox_fd, &ours) < 0 || list_tcx(ifindex, 0, ids) < 0)
		return true;
	for (size_t i = 0; i < ARRAY_SIZE(ids); i++)
		if (ids[i] == ours.id)
			return true;
	r = bpf_tc_query(&place, &filter);
	return r < 0 ? r != -ENOENT && r != -EINVAL : filter.prog_id == ours.id;
}

void foreign_link_cut(int ifindex)
{
	const struct bpf_insn code[] = {
		{ .code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = TC_ACT_SHOT },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	const struct ifinfomsg down = { .ifi_index = ifindex, .ifi_change = IFF_UP };
	_cleanup_netlink_ struct netlink netlink = {};
	_cleanup_close_ int drop = -1;

	if (ifindex <= 0)
		return;
	if (netlink_open(&netlink, NETLINK_ROUTE) == 0) {
		netlink_begin(&netlink, RTM_SETLINK, 0, &down, sizeof(down));
		if (netlink_call(&netlink, NULL, NULL) == -ENODEV)
			return;
	}
	drop = bpf_prog_load(BPF_PROG_TYPE_SCHED_CLS, "corpoclaw_cut", "Apache-2.0", code,
	                     ARRAY_SIZE(code), NULL);
	if (drop >= 0 && attach_tcx(ifindex, drop, hooks[0].tcx) == -EINVAL)
		attach_clsact(ifindex, 0, drop, BPF_TC_F_REPLACE);
}
