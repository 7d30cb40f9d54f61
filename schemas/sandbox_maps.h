/* SPDX-License-Identifier: Apache-2.0 OR BSD-2-Clause OR GPL-2.0-only */
/*
 * What the kernel keeps for each sandbox, and the events that it sends up. These layouts are
 * private to one build: pins are named after a hash of the programs, so two builds never share a
 * map.
 */
#pragma once

#include "schemas/file_marks.h"
#include "schemas/policy_maps.h"

/* Each sandbox has maps of its own, so one that fills them harms only itself. */
#define FLOWS_MAX 4096
#define ENDED_FLOWS_MAX 1024 /* that may still have an entry in conntrack */
#define GRANTS_MAX 65536
#define HELLO_CHUNKS_MAX 2048
#define EVENT_RING_BYTES (128 * 1024)

/* What a sandbox may send in hellos that it never finishes, and so never has judged. */
#define UNFINISHED_HELLO_BUDGET (256 * 1024)

#define NO_RULE 0xffffffffu
/* A flow may outlive its policy, so the top bits of its rule say which policy that was. */
#define RULE_POLICY_SHIFT 24

/* In the grants trie alone, with no port or kind: see sandbox.grace_ends_ns. */
#define SCOPE_FORGIVEN 0xffffffffu

/* X(constant, the word in the log, the words for a person) */
/* Evidence bundles quote these sentences, so rewording one takes a new BUNDLE_EDITION. */
#define REASONS(X)                                                                                 \
	X(REASON_NONE, "", "")                                                                     \
	X(REASON_RULE, "rule", "a rule allows it")                                                 \
	X(REASON_UNLISTED, "unlisted", "no rule allows it")                                        \
	X(REASON_WRONG_NAME, "wrong_server_name",                                                  \
	  "no rule allows that server name at that address")                                       \
	X(REASON_NO_NAME, "no_server_name", "the TLS hello names no server")                       \
	X(REASON_NOT_TLS, "not_tls", "the rule for that name wants TLS, and this is not TLS")      \
	X(REASON_BAD_HELLO, "bad_hello", "the TLS hello is malformed or ambiguous")                \
	X(REASON_CHANGED_BYTES, "changed_bytes", "bytes were sent again with other contents")      \
	X(REASON_NO_HELLO, "no_hello", "the connection ended before it sent anything")             \
	X(REASON_UNFINISHED_HELLO, "unfinished_hello", "the TLS hello was never finished")         \
	X(REASON_HELLO_BUDGET, "hello_budget", "too many TLS hellos were left unfinished")         \
	X(REASON_QUIC, "quic", "that name is allowed over TCP only")                               \
	X(REASON_NOT_FORWARDED, "not_forwarded", "the address is the host's own, or has no route") \
	X(REASON_MULTICAST, "multicast", "multicast never leaves a sandbox")                       \
	X(REASON_FRAGMENT, "fragment", "IP fragments never leave a sandbox")                       \
	X(REASON_PROTOCOL, "protocol", "only TCP and UDP can leave a sandbox")                     \
	X(REASON_BAD_PACKET, "bad_packet", "the packet is malformed or has IP options")            \
	X(REASON_FORGED_SOURCE, "forged_source", "the source address is not the sandbox's")        \
	X(REASON_FLOW_LIMIT, "flow_limit", "the sandbox has too many connections")                 \
	X(REASON_NO_TUNNEL, "no_tunnel", "the proxy opened no tunnel")                             \
	X(REASON_NOT_CONNECT, "not_connect", "a proxy may be sent nothing but CONNECT")            \
	X(REASON_BAD_CONNECT, "bad_connect", "the CONNECT is malformed or ambiguous")              \
	X(REASON_ADDRESS_TARGET, "address_target", "a proxy may be asked for names only")          \
	X(REASON_UNLISTED_TARGET, "unlisted_target", "no rule allows the CONNECT's target")        \
	X(REASON_INNER_NAME, "inner_server_name", "the server name is not the CONNECT's target")   \
	X(REASON_IGNORED, "ignored", "the policy ignores that name")                               \
	X(REASON_PUBLISHED, "published", "the policy publishes that port")                         \
	X(REASON_POLICY_CHANGED, "policy_changed", "the new policy does not allow it")             \
	X(REASON_DENIED_FILE, "denied_file", "the policy denies that file")                        \
	X(REASON_DENIED_PROGRAM, "denied_program", "the policy denies that program")               \
	X(REASON_UNLISTED_PROGRAM, "unlisted_program", "exec.allow does not list it")              \
	X(REASON_READ_ONLY, "read_only", "the policy makes that path read-only")                   \
	X(REASON_MODULE, "module", "a sandbox may not load or remove kernel modules")              \
	X(REASON_AUTOLOAD, "autoload", "a sandbox may not make the kernel load a module")          \
	X(REASON_SILENCE, "sensor_silent", "the sensor in its guest fell silent")                  \
	X(REASON_DETECTION, "detection", "a rule under detect has fired")                          \
	X(REASON_VMM_FILE, "vmm_file", "its VMM opened a file that is not its own")                \
	X(REASON_PROBE, "probe", "the node probes the pod on that port")                           \
	X(REASON_UNPUBLISHED, "unpublished", "that port is not published to that client")          \
	X(REASON_ELSEWHERE, "other_address", "that port is served at the name's other address")    \
	X(REASON_NARROWED, "narrowed", "the sandbox's egress has been narrowed")                   \
	X(REASON_UPLOAD_BUDGET, "upload_budget",                                                   \
	  "the upload budget for that destination is spent")                                       \
	X(REASON_SERVICE, "service", "the policy serves that client")                              \
	X(REASON_UNLISTED_CLIENT, "unlisted_client",                                               \
	  "the server's policy does not list that client")                                         \
	X(REASON_NO_SERVICE, "no_service", "no sandbox serves that name now")                      \
	X(REASON_SERVICE_BUSY, "service_busy", "the client has had its share of connections")      \
	X(REASON_SERVICE_CLOSED, "service_closed", "the server's egress has been narrowed")

enum reason {
#define X(constant, word, words) constant,
	REASONS(X)
#undef X
	REASON_COUNT
};

/* The sandbox's own address is implied. Ports are in host order. */
struct flow_key {
	struct address remote;
	__u16 remote_port;
	__u16 local_port;
	__u32 protocol;
};

#define CONNTRACK_ENTRIES_MAX (FLOWS_MAX + ENDED_FLOWS_MAX)

/* For bpf/conntrack.h: a flow that user space has deleted or, with a zeroed key, all flows. */
struct release_request {
	__u32 slot;
	struct flow_key key;
};

enum hello_error {
	HELLO_FINE,
	HELLO_NOT_TLS,
	HELLO_MALFORMED,
	HELLO_NAMELESS,
};

/* All that bpf/hello.h remembers between two bytes. It starts zeroed. */
struct hello_parser {
	struct name_key name;
	__u32 start;         /* the offset of the first record; behind a proxy, not 0 */
	__u32 offset;        /* bytes taken so far */
	__u32 hello_ends[2]; /* offsets just past the first and the second hello */
	__u32 record_left;   /* 0 while a record's header is being read */
	__u32 record_length;
	__u32 message_left;
	__u32 skip;  /* bytes to pass over before the next field */
	__u32 value; /* of the field being read */
	__u32 extension_length;
	__u16 extension_type;
	__u16 name_length;
	__u16 name_at;
	__u8 header_at;
	__u8 record_type;
	__u8 field;
	__u8 field_at;
	__u8 hellos;     /* finished ones */
	__u8 has_name;   /* this hello's name has been read */
	__u8 name_known; /* `name` is whole */
	__u8 error;      /* enum hello_error */
};

enum head_error {
	HEAD_FINE,
	HEAD_NOT_CONNECT,
	HEAD_MALFORMED,
	HEAD_ADDRESS,
};

/* All that bpf/connect.h remembers between two bytes of one HTTP head. It starts zeroed. */
struct head_parser {
	__u32 size;
	__u32 at; /* bytes taken of this field */
	__u32 number;
	__u16 name_length; /* of the target, without a trailing dot */
	__u16 status;
	__u8 field;
	__u8 previous;
	__u8 ruled_out; /* bit N: this is not enum header N */
	__u8 numeric;   /* the target's latest label starts with a digit */
	__u8 has_length;
	__u8 unframed;
	__u8 error; /* enum head_error */
};

enum tunnel_stage {
	TUNNEL_ASKING,   /* the client is sending its CONNECT */
	TUNNEL_WAITING,  /* for the head of the answer */
	TUNNEL_REFUSING, /* the body of a refusal is coming */
	TUNNEL_REFUSED,  /* the client may ask again */
	TUNNEL_OPEN,
	TUNNEL_LOST, /* where the next answer would start is not known, so there is no next request
	              */
};

struct tunnel {
	struct head_parser head; /* of the request, then of its answer */
	__u32 answer_offset;     /* bytes read of the proxy's stream; the tunnel's start there */
	__u8 stage;
	__u8 allowed; /* this request's target is */
	__u8 wants_tls;
};

/* What stands at a flow's remote address, in place of the party that matters. */
enum via {
	VIA_NOTHING,
	VIA_PROXY,
	VIA_RELAY,      /* of a published port; the supervisor makes these flows */
	VIA_POD_PORT,   /* nothing: the client itself has connected to a pod */
	VIA_SERVICE,    /* the relay, for another sandbox */
	VIA_TO_SERVICE, /* only in a supervisor's own report of the server's answer */
};

static inline __attribute__((always_inline)) int via_is_inbound(enum via via)
{
	return via == VIA_RELAY || via == VIA_POD_PORT || via == VIA_SERVICE;
}

/* That party: the target of a CONNECT, a published port's client, or a service's other end. */
struct far_end {
	struct name_key name;
	__u16 port;
} __attribute__((aligned(8)));

/* A record header, a handshake header, a version and a random. */
#define SERVER_HELLO_PREFIX 43

enum flow_phase {
	FLOW_NEW,      /* still being filled in */
	FLOW_CHECKING, /* allowed by address so far; its bytes go through the hello parser */
	FLOW_OPEN,     /* the fast path */
	FLOW_CUT,      /* by a change of policy; kept so that its last packets are no violation */
};

struct flow_side {
	__u64 bytes;
	__u32 fin_end; /* the sequence number past this side's FIN */
	__u8 fin_sent;
	__u8 fin_acknowledged;
};

struct flow {
	struct flow_key key; /* a freed element is reused at once, so holders check this */
	__u32 phase;
	__u32 busy; /* held to parse, and to delete */
	struct flow_side sent;
	struct flow_side received;
	__u64 opened_ns; /* CLOCK_MONOTONIC */
	__u64 active_ns;
	__u32 rule;
	__u8 action;
	__u8 reason;
	__u8 name_allowed;
	__u8 answered; /* a packet of it has come in */

	/* See bpf/restraint.h. */
	__u32 meters;
	__u32 epoch;       /* of the policy that gave it those */
	__u32 open_epoch;  /* 1 more than that of the policy by which it stays open */
	__u32 metered_end; /* the offset past the last byte that has been counted */

	/* Written by the server's packets. */
	__u8 accepted; /* it has answered this very SYN */
	__u32 server_start;
	__u32 server_end;
	__u32 acknowledged; /* how many of the client's bytes it has */
	__u32 server_prefix_size;
	__u8 server_prefix[2 * SERVER_HELLO_PREFIX]; /* twice, as for a hello_chunk */

	__u32 client_start; /* the sequence number of the first byte */
	__u32 unjudged;     /* this flow's share of the sandbox's unfinished_hello_bytes */
	struct hello_parser hello;

	__u32 labels_epoch; /* 1 + the epoch in which it has brought its labels */

	__u8 via;
	struct far_end far;
	struct tunnel tunnel;
};

/* The name that goes with a report on the flow. */
static inline __attribute__((always_inline)) const struct name_key *
flow_text(const struct flow *flow, enum reason reason)
{
	return flow->via && reason != REASON_INNER_NAME ? &flow->far.name : &flow->hello.name;
}

/* The bytes that were checked, kept until the server has them. */
#define HELLO_CHUNK_SIZE 2048
#define HELLO_PIECE_SIZE 256
#define HELLO_STREAM_MAX (64 * HELLO_CHUNK_SIZE)

struct hello_chunk_key {
	struct flow_key flow;
	__u32 index;
};

struct hello_chunk {
	/* The verifier bounds a piece's offset and its size apart, and so needs room for both. */
	__u8 bytes[HELLO_CHUNK_SIZE + HELLO_PIECE_SIZE];
};

enum kernel_event_type {
	EVENT_FLOW_OPENED,
	EVENT_FLOW_CLOSED,
	EVENT_FLOW_REFUSED,
	EVENT_EXEC,
	EVENT_FILE_OPEN,
	EVENT_FILE_EXEC,
	EVENT_FILE_LOAD,   /* as a library */
	EVENT_FILE_CHANGE, /* any but by opening it */
	EVENT_MODULE,
	/* The operation of these three is their watches, or their labels. */
	EVENT_WATCHED_OPEN,
	EVENT_WATCHED_MOVE,
	EVENT_LABELLED_FLOW,
	EVENT_LATCHED,   /* a doorbell: the cause is in the latch */
	EVENT_SILENCE,   /* only ever a cause; its operation is an enum silence */
	EVENT_DETECTION, /* only ever a cause; the supervisor keeps the finding */
	EVENT_CONNECT,   /* a connect_report; it is neither logged nor counted */
};

enum silence {
	SILENCE_NO_HEARTBEAT,
	SILENCE_CLOSED,
	SILENCE_GARBLED,
	SILENCE_OUTLIVED, /* the guest went on after the sensor's last record */
};

enum module_operation {
	MODULE_INIT,
	MODULE_FINIT,
	MODULE_DELETE,
	MODULE_AUTOLOAD,
};

#define MODULE_CALLS_MAX 9

struct module_call {
	__u32 architecture; /* AUDIT_ARCH_* */
	__s32 number;
	__u32 operation;
};

struct process_info {
	__u32 pid;
	__u32 parent_pid;
	char name[16];
};

struct kernel_event {
	__u64 time_ns; /* CLOCK_MONOTONIC */
	__u8 type;
	__u8 action;
	__u8 reason;
	__u8 operation; /* enum module_operation */
	__u32 rule;     /* an egress rule, or a file_mark's object */
	union {
		struct {
			struct process_info process;
			__u32 seen_by_guest; /* the supervisor has it from a sensor */
		};
		struct {
			struct flow_key key;
			__u64 bytes_sent;
			__u64 bytes_received;
			__u64 duration_ns;
			__u16 far_port;
			__u8 via;
		} flow;
	};
};

/* In the ring, `text` is left off when there is none. */
struct kernel_report {
	struct kernel_event event;
	struct name_key text; /* a server name, a path or a module */
};

static inline __attribute__((always_inline)) int report_is_flow(const struct kernel_report *report)
{
	return report->event.type <= EVENT_FLOW_REFUSED;
}

/* Who began a TCP connection. The filter sees only its packets. */
struct connect_report {
	struct kernel_event event;
	struct address remote;
	__u16 remote_port;
};

#define LINEAGE_MAX 16
#define EXEC_PATH_MAX 1024
#define EXEC_ARGUMENTS_MAX 8192

struct exec_report {
	struct kernel_event event;
	__u16 lineage_count;
	__u16 path_size;
	__u16 arguments_size;
	__u16 arguments_cut;
	/* Packed, in this order: the ancestors, the path, the NUL-separated arguments. */
	char data[LINEAGE_MAX * sizeof(struct process_info) + EXEC_PATH_MAX + EXEC_ARGUMENTS_MAX];
};

/* The latch. It only moves forward, and in every state but RUNNING no packet passes. */
enum sandbox_state {
	SANDBOX_PREPARED,
	SANDBOX_RUNNING,
	SANDBOX_LATCHING, /* the kernel is writing the cause */
	SANDBOX_LATCHED,
	SANDBOX_STOPPED, /* by user space, with no violation */
};

#define LEDGER_MARKS 8

/* From this record of the spool on, the records stand for so many more events than they are. */
struct ledger_mark {
	__u64 sequence;
	__u64 surplus;
};

/* See agent/enforce/ledger.h. */
struct event_ledger {
	__u64 events;     /* all that have happened, the lost ones too */
	__u32 has_sensor; /* whose events are known only once the supervisor has read them */
	__u32 newest;
	struct ledger_mark marks[LEDGER_MARKS];
};

#define POD_PORTS_MAX 96
#define POD_SERVICE_RANGES_MAX 2

struct pod_port {
	__u16 port; /* 0 ends the list */
	__u16 node_only;
};

/* A veth that another CNI plugin made: see bpf/pod_link.h. */
struct pod_link {
	__u32 ifindex;                  /* 0 in a sandbox that is no pod */
	struct mac router_mac, pod_mac; /* as in a frame from the pod */
	__u32 router_ifindex;
	__u32 replies_missed;
	__u64 next_refusal_ns;
	__u32 service_count;
	struct {
		struct address network, mask;
	} services[POD_SERVICE_RANGES_MAX];
	__u32 published_count; /* the policy's ports come first, in its order; then the probes' */
	struct pod_port ports[POD_PORTS_MAX];
};

/* As much as its budget, and this, may be sent to a destination again for free. */
#define RESENT_BYTES_SLACK (64 * 1024)

struct upload_meter {
	__u64 limit;
	__u64 used;
	__u64 resent;
	__u8 spent;  /* a packet did not fit, and no more will */
	__u8 action; /* for that packet's flow */
	__u8 narrows;
	__u8 answered; /* the supervisor has responded */
};

#define DOORS_MAX 48

/* See bpf/doors.h. */
struct door {
	__be32 address;
	__u16 port;
	__u16 socket_port; /* 0 ends the list */
};

/* An element of the sandboxes array, which user space maps into its memory. */
struct sandbox {
	__u32 state;
	__u32 narrowed; /* whoever stores 1 closes all that no rule keeps open; never cleared */
	__u32 epoch;    /* changes with the policy; 0 while no flow has terms to learn */
	__u32 slot;
	__u32 ifindex;
	__u16 dns_udp_port;
	__u16 dns_tcp_port;
	struct address inside[2]; /* IPv4, IPv6. With one family, both hold its address. */
	__u64 cgroup_id;
	__u8 policy[POLICY_DIGEST_SIZE] __attribute__((aligned(8)));
	__u8 next_policy[POLICY_DIGEST_SIZE]; /* keeps its maps from being evicted */
	struct policy_settings settings;
	__u32 policy_tag;    /* what goes in a rule's top bits */
	__u32 held;          /* frozen for a person's answer, so no packet passes */
	__u32 changing;      /* the policy is being swapped, so no flow can be decided on */
	__u64 grace_ends_ns; /* until then, a violation in SCOPE_FORGIVEN does not kill */
	__u32 module_action;
	__u8 has_marked_files;
	__u8 unlisted_action; /* for a program that exec.allow leaves out */
	__u8 init_started;    /* from here on, the tasks are the workload's and not the runtime's */
	__u8 privileged;      /* in a guest whose root it is: may use BPF, ptrace and overlays */
	__u8 holds_vmm; /* the tasks are a VMM's, which may start before the policy is known */
	__u8 has_watched_files;
	__u8 has_taint;
	__u8 taint_narrows; /* what both labels bring on: see schemas/labels.h */
	__u8 taint_holds;
	__u32 labels;
	__u64 names_seed;
	__u64 file_sieve[FILE_SIEVE_WORDS];
	__u32 reader_polling; /* the supervisor will look again soon, and needs no wake-up */
	__u32 unfinished_hello_bytes;
	__u32 flows_ended;
	__u64 events_lost; /* and not yet logged as such */
	__u32 meter_count;
	struct upload_meter meters[METERS_MAX];
	struct door doors[DOORS_MAX];
	struct pod_link pod_link;
	struct event_ledger ledger;
	struct kernel_report cause;
};
