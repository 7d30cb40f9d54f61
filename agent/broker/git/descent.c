/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/git/descent.h"

#include "agent/broker/git/pkt_line.h"

#define EMPTY_PACK_HEADER "PACK\0\0\0\2\0\0\0\0"
#define HEADER_SIZE (sizeof(EMPTY_PACK_HEADER) - 1)
/* Before the pack: an acknowledgement for each commit, and what keeps the connection alive. */
#define PREAMBLE_MAX (128u << 10)

void descent_write_question(const struct object_id *old, const struct edge *edge, size_t id_size,
                            struct buffer *out)
{
	pkt_printf(out,
	           "want %s multi_ack_detailed side-band-64k thin-pack ofs-delta no-progress%s\n",
	           object_id_format(old, id_size).text,
	           id_size == SHA256_ID_SIZE ? " object-format=sha256" : "");
	buffer_printf(out, PKT_FLUSH);
	for (size_t i = 0; i < edge->count; i++)
		pkt_printf(out, "have %s\n", object_id_format(&edge->ids[i], id_size).text);
	pkt_printf(out, "done\n");
}

enum descent descent_read_reply(const char *data, size_t size)
{
	_cleanup_buffer_ struct buffer pack = {};
	bool knows_one = false;

	for (size_t at = 0; pack.size < HEADER_SIZE;) {
		struct pkt line = {};
		int length = at < size ? pkt_read(data + at, size - at, &line) : 0;

		if (at > PREAMBLE_MAX)
			return DESCENT_UNPROVEN;
		if (!length)
			return DESCENT_OPEN;
		if (pkt_starts_with(line, "\1"))
			buffer_append(&pack, line.text + 1, line.size - 1);
		else if (pkt_starts_with(line, "ACK "))
			knows_one = true;
		else if (!pkt_starts_with(line, "\2") &&
		         !(knows_one && pkt_starts_with(line, "NAK")))
			return DESCENT_UNPROVEN; /* an error, or NAK: it has none of them */
		at += length;
	}
	return knows_one && !memcmp(pack.data, EMPTY_PACK_HEADER, HEADER_SIZE) ? DESCENT_PROVEN
	                                                                       : DESCENT_UNPROVEN;
}
