/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/dns/message.h"

#include <stdio.h>
#include <string.h>

#include "base/reader.h"

#define FLAG_REPLY 0x8000
#define FLAG_OPCODE 0x7800
#define FLAG_TRUNCATED 0x0200
#define FLAG_RECURSION_DESIRED 0x0100
#define FLAG_RECURSION_AVAILABLE 0x0080
#define RCODE_BITS 4 /* in the header; EDNS holds the rest */
#define POINTER_TO_QUESTION (NS_CMPRSFLGS << 8 | NS_HFIXEDSZ)
#define OPT_SIZE (1 + NS_RRFIXEDSZ)
#define CUT_MARK "\\+"

static void append_to_name(struct dns_query *query, size_t *length, const char *text)
{
	size_t size = strlen(text);

	if (query->name_cut)
		return;
	query->name_cut = *length + size + sizeof(CUT_MARK) > NAME_SIZE;
	*length = stpcpy(query->name + *length, query->name_cut ? CUT_MARK : text) - query->name;
}

static void append_label(struct dns_query *query, size_t *length, const uint8_t *label, size_t size)
{
	if (*length)
		append_to_name(query, length, ".");
	for (size_t i = 0; i < size; i++) {
		uint8_t byte = label[i] >= 'A' && label[i] <= 'Z' ? label[i] - 'A' + 'a' : label[i];
		char text[sizeof("\\255")] = { (char)byte };

		if (!(byte >= 'a' && byte <= 'z') && !(byte >= '0' && byte <= '9') && byte != '-' &&
		    byte != '_')
			snprintf(text, sizeof(text), "\\%03u", byte);
		append_to_name(query, length, text);
	}
}

/* A question has nothing before it to point to, so compression is an error here. */
static bool parse_question(struct reader *reader, struct dns_query *query)
{
	const uint8_t *start = reader->next;
	size_t size, length = 0;

	while ((size = reader_number(reader, 1))) {
		const uint8_t *label = reader_bytes(reader, size);

		if (!label || size > NS_MAXLABEL || reader->next - start >= NS_MAXCDNAME)
			return false;
		append_label(query, &length, label, size);
	}
	query->type = reader_number(reader, 2);
	query->class = reader_number(reader, 2);
	if (reader->failed)
		return false;
	query->question_size = reader->next - start;
	memcpy(query->question, start, query->question_size);
	return true;
}

static void skip_name(struct reader *reader)
{
	size_t size;

	while ((size = reader_number(reader, 1)) && size <= NS_MAXLABEL)
		reader_bytes(reader, size);
	if (size)
		reader_bytes(reader, 1); /* the rest of a pointer */
}

/* Of all the records that may follow the question, only the presence and size of EDNS count. */
static int parse_record(struct reader *reader, struct dns_query *query)
{
	uint16_t type, udp_size;
	uint8_t version;

	skip_name(reader);
	type = reader_number(reader, 2);
	udp_size = reader_number(reader, 2);
	version = reader_number(reader, 4) >> 16;
	reader_bytes(reader, reader_number(reader, 2));
	if (reader->failed || (type == ns_t_opt && query->edns))
		return ns_r_formerr;
	if (type != ns_t_opt)
		return ns_r_noerror;
	query->edns = true;
	query->udp_limit = MAX(NS_PACKETSZ, MIN(udp_size, DNS_UDP_MAX));
	return version ? ns_r_badvers : ns_r_noerror;
}

bool dns_query_parse(const void *data, size_t size, struct dns_query *out)
{
	struct reader reader = reader_of(data, size);
	size_t questions, records = 0;

	*out = (struct dns_query){ .udp_limit = NS_PACKETSZ };
	out->id = reader_number(&reader, 2);
	out->flags = reader_number(&reader, 2);
	questions = reader_number(&reader, 2);
	for (int section = ns_s_an; section <= ns_s_ar; section++)
		records += reader_number(&reader, 2);
	if (reader.failed || (out->flags & FLAG_REPLY))
		return false;

	if (out->flags & FLAG_OPCODE)
		out->error = ns_r_notimpl;
	else if (questions != 1 || size > DNS_QUERY_MAX || !parse_question(&reader, out))
		out->error = ns_r_formerr;
	while (!out->error && records--)
		out->error = parse_record(&reader, out);
	return true;
}

static uint8_t *put(uint8_t *next, uint32_t value, size_t width)
{
	while (width--)
		*next++ = value >> 8 * width;
	return next;
}

static int response_code(const struct dns_query *query, const struct dns_lookup *lookup)
{
	if (query->error)
		return query->error;
	if (lookup->result == DNS_FAILED)
		return ns_r_servfail;
	return lookup->result == DNS_NXDOMAIN ? ns_r_nxdomain : ns_r_noerror;
}

size_t dns_reply_build(const struct dns_query *query, const struct dns_lookup *lookup, uint32_t ttl,
                       size_t limit, uint8_t out[static DNS_REPLY_MAX])
{
	int code = response_code(query, lookup);
	size_t address_size = query->type == ns_t_a ? NS_INADDRSZ : NS_IN6ADDRSZ;
	size_t fixed = NS_HFIXEDSZ + query->question_size + (query->edns ? OPT_SIZE : 0);
	size_t room = (MIN(limit, DNS_REPLY_MAX) - fixed) / (2 + NS_RRFIXEDSZ + address_size);
	size_t wanted = code ? 0 : lookup->address_count, count = MIN(wanted, room);
	uint8_t *next = put(out, query->id, 2);

	next = put(next,
	           FLAG_REPLY | FLAG_RECURSION_AVAILABLE | (count < wanted ? FLAG_TRUNCATED : 0) |
	                   (query->flags & (FLAG_OPCODE | FLAG_RECURSION_DESIRED)) |
	                   (code & ((1 << RCODE_BITS) - 1)),
	           2);
	next = put(next, query->question_size > 0, 2);
	next = put(next, count, 2);
	next = put(next, 0, 2);
	next = put(next, query->edns, 2);
	next = mempcpy(next, query->question, query->question_size);
	for (size_t i = 0; i < count; i++) {
		next = put(next, POINTER_TO_QUESTION, 2);
		next = put(next, query->type, 2);
		next = put(next, ns_c_in, 2);
		next = put(next, ttl, 4);
		next = put(next, address_size, 2);
		next = mempcpy(next, lookup->addresses[i].bytes + NS_IN6ADDRSZ - address_size,
		               address_size);
	}
	if (query->edns) {
		next = put(next, 0, 1);
		next = put(next, ns_t_opt, 2);
		next = put(next, DNS_UDP_MAX, 2);
		next = put(next, code >> RCODE_BITS, 1);
		next = put(next, 0, 3); /* version and flags */
		next = put(next, 0, 2); /* no options */
	}
	return next - out;
}

const char *dns_type_name(uint16_t type, char storage[static 16])
{
	static const char *const names[] = {
		[ns_t_a] = "A",     [ns_t_ns] = "NS",       [ns_t_cname] = "CNAME",
		[ns_t_soa] = "SOA", [ns_t_null] = "NULL",   [ns_t_ptr] = "PTR",
		[ns_t_mx] = "MX",   [ns_t_txt] = "TXT",     [ns_t_aaaa] = "AAAA",
		[ns_t_srv] = "SRV", [ns_t_naptr] = "NAPTR", [ns_t_sshfp] = "SSHFP",
		[64] = "SVCB",      [65] = "HTTPS",
	};

	if (type < ARRAY_SIZE(names) && names[type])
		return names[type];
	if (type == ns_t_any)
		return "ANY";
	snprintf(storage, 16, "TYPE%u", type);
	return storage;
}
