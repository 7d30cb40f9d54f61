/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/range.h"

#include <string.h>

#include "policy-compiler/values.h"
#include "schemas/address_text.h"

struct address range_network(const struct address *address, unsigned int prefix_bits)
{
	struct address network = {};

	memcpy(network.bytes, address->bytes, prefix_bits / 8);
	if (prefix_bits % 8)
		network.bytes[prefix_bits / 8] =
			address->bytes[prefix_bits / 8] & (0xff00 >> prefix_bits % 8);
	return network;
}

bool range_contains(const struct egress_rule *rule, const struct address *address)
{
	struct address network = range_network(address, rule->prefix_bits);

	return address_is_ipv4(address) == address_is_ipv4(&rule->network) &&
	       address_equal(&network, &rule->network);
}

int range_compare(const struct egress_rule *a, const struct egress_rule *b)
{
	int order = a->has_cidr - b->has_cidr;

	order = order ?: memcmp(a->network.bytes, b->network.bytes, sizeof(a->network.bytes));
	return order ?: a->prefix_bits - b->prefix_bits;
}

/*
 * A range that is more than a special block has an ordinary address one bit away from its first,
 * unless all that is ordinary in it is one of the islands in IPv6's unassigned space.
 */
enum address_class range_class(const struct egress_rule *rule)
{
	static const char *const islands[] = { "64:ff9b::100:0",
		                               "64:ff9b:1::", "fc00::", "fec0::" };
	enum address_class best = address_classify(&rule->network);
	struct address probe;

	for (int bit = rule->prefix_bits; bit < ADDRESS_BITS && best > ADDRESS_PRIVATE; bit++) {
		probe = rule->network;
		probe.bytes[bit / 8] |= 0x80 >> bit % 8;
		best = MIN(best, address_classify(&probe));
	}
	for (size_t i = 0; i < ARRAY_SIZE(islands) && best > ADDRESS_PRIVATE; i++)
		if (address_parse(islands[i], &probe) && range_contains(rule, &probe))
			best = address_classify(&probe);
	return best;
}

bool range_is_public(const struct egress_rule *rule)
{
	/* The first address of each special block that a wider public range can hold. */
	static const char *const blocks[] = { "10.0.0.0",      "100.64.0.0",  "127.0.0.0",
		                              "168.63.129.16", "169.254.0.0", "172.16.0.0",
		                              "192.88.99.252", "192.168.0.0", "2002::" };
	struct address probe;

	if (address_classify(&rule->network) != ADDRESS_PUBLIC)
		return false;
	/* Where an IPv6 address stands for an IPv4 one, only single ones are looked into. */
	if (!address_is_ipv4(&rule->network) && rule->prefix_bits < ADDRESS_BITS &&
	    (rule->network.bytes[0] == 0 || ntohl(rule->network.words[0]) >> 16 == 0x2002))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
		if (address_parse(blocks[i], &probe) && range_contains(rule, &probe))
			return false;
	return true;
}

bool range_is_private(const struct egress_rule *rule)
{
	struct address last = rule->network;

	for (int bit = rule->prefix_bits; bit < ADDRESS_BITS; bit++)
		last.bytes[bit / 8] |= 0x80 >> bit % 8;
	return address_classify(&rule->network) == ADDRESS_PRIVATE &&
	       address_classify(&last) == ADDRESS_PRIVATE;
}

void range_format(const struct address *network, unsigned int prefix_bits, struct buffer *out)
{
	buffer_printf(out, "%s/%u", address_format(network).text,
	              prefix_bits - (address_is_ipv4(network) ? IPV4_MAPPED_BITS : 0));
}

static int refuse_address(const char *text, struct error *err)
{
	char name[NAME_SIZE];

	if (strchr(text, '*'))
		return error_set(
			err, EINVAL,
			"'%.80s': wildcards are refused; write a range such as 192.0.2.0/24", text);
	if (policy_parse_name(text, name, NULL) == 0)
		return error_set(err, EINVAL,
		                 "'%.80s' is not an address; for a host write 'name: %s'", text,
		                 name);
	return error_set(err, EINVAL,
	                 "'%.80s' is not an address or range; write one like 192.0.2.0/24 or "
	                 "2001:db8::/32, without a port or leading zeros",
	                 text);
}

int policy_parse_cidr(const char *text, struct egress_rule *rule, struct error *err)
{
	_cleanup_buffer_ struct buffer meant = {};
	char written[INET6_ADDRSTRLEN] = "";
	size_t length = strcspn(text, "/");
	unsigned long bits, width;
	struct address address;

	memcpy(written, text, length < sizeof(written) ? length : 0);
	if (!address_parse(written, &address))
		return refuse_address(text, err);
	bits = width = strchr(written, ':') ? ADDRESS_BITS : 32;
	if (text[length]) {
		const char *prefix = text + length + 1;

		bits = strtoul(prefix, NULL, 10);
		if (!*prefix || prefix[strspn(prefix, DIGITS)] || bits > width)
			return error_set(
				err, EINVAL,
				"'%.80s': the prefix length must be a number from 0 to %lu", text,
				width);
	}
	rule->has_cidr = true;
	rule->prefix_bits = bits + ADDRESS_BITS - width;
	rule->network = range_network(&address, rule->prefix_bits);
	if (address_equal(&rule->network, &address))
		return 0;
	range_format(&rule->network, rule->prefix_bits, &meant);
	return error_set(
		err, EINVAL,
		"'%.80s' has host bits set; write %s for the network, or %s/%lu for the one "
		"address",
		text, meant.data, written, width);
}

/* 0 when there is no valid port at *text. */
static uint16_t take_port(const char **text)
{
	size_t length = strspn(*text, DIGITS);
	unsigned long port = length ? strtoul(*text, NULL, 10) : 0;

	*text += length;
	if (!strncmp(*text, ".0", 2)) /* as some JSON writers spell a whole number */
		*text += 2;
	*text += strspn(*text, " ");
	return port <= UINT16_MAX ? port : 0;
}

int policy_parse_ports(const char *text, struct port_range *out, struct error *err)
{
	const char *next = text;

	out->first = out->last = take_port(&next);
	if (*next == '-') {
		next += 1 + strspn(next + 1, " ");
		out->last = take_port(&next);
	}
	if (*next || !out->first || !out->last)
		return error_set(
			err, EINVAL,
			"'%.80s' is not a port; write a list of numbers from 1 to 65535 or "
			"ranges, such as [443, 8000-8100]",
			text);
	if (out->first > out->last)
		return error_set(err, EINVAL, "the port range '%.80s' runs backwards; write %u-%u",
		                 text, out->last, out->first);
	return 0;
}

int policy_parse_port(const char *text, uint16_t *out, struct error *err)
{
	struct port_range range;

	if (policy_parse_ports(text, &range, NULL) < 0 || range.first != range.last)
		return error_set(err, EINVAL, "'%.80s' is not one port, from 1 to 65535", text);
	*out = range.first;
	return 0;
}
