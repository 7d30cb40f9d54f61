/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/trunk/strands.h"

#include <errno.h>
#include <sys/socket.h>

#include "agent/broker/envelope.h"
#include "agent/broker/proxy/loop.h"
#include "base/alloc.h"
#include "base/buffer.h"
#include "base/cleanup.h"

#define READ_SIZE (64u << 10)

struct strand {
	struct loop_watch watch; /* its descriptor is -1 until it is attached */
	uint64_t number;
	struct buffer out; /* for the socket */
	uint32_t credit;   /* so much more may be sent */
	uint32_t owed;     /* has left `out`, and the other side has not been told */
	bool read_all;
	bool deaf; /* the socket takes nothing more */
	bool hung_up;
	bool far_ended;
	bool far_gone;
	LIST_ENTRY(strand) link;
};

static LIST_HEAD(, strand) strands;
static size_t strand_count;
static uint64_t next_number;
static void (*sends)(const Enclave__Frame *frame);

#define TELL(to, TYPE, ...) sends(ENCLAVE_FRAME(TYPE, .strand = (to), __VA_ARGS__))

void strands_open(bool is_host, void (*send)(const Enclave__Frame *frame))
{
	next_number = is_host ? 1 : 2;
	sends = send;
}

size_t strands_count(void)
{
	return strand_count;
}

static struct strand *find(uint64_t number)
{
	struct strand *strand = LIST_FIRST(&strands);

	while (strand && strand->number != number)
		strand = LIST_NEXT(strand, link);
	return strand;
}

static void destroy(struct strand *strand)
{
	if (!strand->far_gone)
		TELL(strand->number, GONE, .gone = true);
	loop_want(&strand->watch, 0);
	closep(&strand->watch.fd);
	buffer_free(&strand->out);
	LIST_REMOVE(strand, link);
	strand_count--;
	free(strand);
}

static void write_some(struct strand *strand)
{
	struct buffer *out = &strand->out;
	ssize_t size = 0;

	if (out->size && !strand->deaf)
		size = send(strand->watch.fd, out->data, out->size, MSG_NOSIGNAL | MSG_DONTWAIT);
	if (size < 0 && errno == EAGAIN)
		return;
	strand->deaf |= size < 0;
	size = strand->deaf ? (ssize_t)out->size : size;
	buffer_drop_front(out, size);
	strand->owed += size;
	if (strand->owed >= STRAND_WINDOW / 4 && !strand->far_gone) {
		TELL(strand->number, CREDIT, .credit = strand->owed);
		strand->owed = 0;
	}
	if (strand->far_ended && !out->size && !strand->deaf) {
		shutdown(strand->watch.fd, SHUT_WR);
		strand->deaf = true;
	}
}

static bool may_read(const struct strand *strand)
{
	return !strand->read_all && !strand->far_gone && strand->credit;
}

static void read_some(struct strand *strand)
{
	static uint8_t bytes[READ_SIZE];
	ssize_t size =
		recv(strand->watch.fd, bytes, MIN(sizeof(bytes), strand->credit), MSG_DONTWAIT);

	if (size > 0) {
		strand->credit -= size;
		TELL(strand->number, DATA, .data = (ProtobufCBinaryData){ size, bytes });
	} else if (!size || errno != EAGAIN) {
		strand->read_all = true;
		strand->hung_up |= size < 0;
		TELL(strand->number, END, .end = true);
	}
}

static void advance(void *context, uint32_t events)
{
	struct strand *strand = context;
	uint32_t wanted;

	if (strand->watch.fd < 0)
		return;
	strand->hung_up |= !!(events & (EPOLLHUP | EPOLLERR));
	write_some(strand);
	if (events & ~EPOLLOUT && may_read(strand))
		read_some(strand);
	if ((strand->read_all && (strand->hung_up || strand->deaf)) ||
	    (strand->far_gone && !strand->out.size)) {
		destroy(strand);
		return;
	}
	wanted = (may_read(strand) ? EPOLLIN : 0) | (strand->out.size ? EPOLLOUT : 0);
	/* A hang-up would be reported without end. */
	loop_want(&strand->watch, wanted | (strand->hung_up ? 0 : EPOLLERR));
}

static struct strand *create(uint64_t number)
{
	struct strand *strand = xcalloc(1, sizeof(*strand));

	*strand = (struct strand){ .watch = { .ready = advance, .context = strand, .fd = -1 },
		                   .number = number,
		                   .credit = STRAND_WINDOW };
	LIST_INSERT_HEAD(&strands, strand, link);
	strand_count++;
	return strand;
}

void strand_attach(struct strand *strand, int fd)
{
	strand->watch.fd = fd;
	if (fd < 0)
		destroy(strand);
	else
		advance(strand, 0);
}

void strand_offer(Enclave__Frame *opening, int fd)
{
	if (fd < 0 || strand_count == STRANDS_MAX) {
		closep(&fd);
		return;
	}
	opening->strand = next_number;
	next_number += 2;
	sends(opening);
	strand_attach(create(opening->strand), fd);
}

struct strand *strand_accept(const Enclave__Frame *opening)
{
	if (strand_count < STRANDS_MAX && opening->strand % 2 != next_number % 2 &&
	    !find(opening->strand))
		return create(opening->strand);
	TELL(opening->strand, GONE, .gone = true);
	return NULL;
}

bool strands_hear(const Enclave__Frame *frame)
{
	struct strand *strand = find(frame->strand);

	/* Frames may have crossed with the news of its end. */
	if (!strand)
		return frame->strand;
	switch (frame->type_case) {
	case ENCLAVE__FRAME__TYPE_DATA:
		if (strand->far_ended ||
		    strand->out.size + strand->owed + frame->data.len > STRAND_WINDOW)
			return false;
		buffer_append(&strand->out, frame->data.data, frame->data.len);
		break;
	case ENCLAVE__FRAME__TYPE_CREDIT:
		if (frame->credit > STRAND_WINDOW - strand->credit)
			return false;
		strand->credit += frame->credit;
		break;
	case ENCLAVE__FRAME__TYPE_GONE:
	case ENCLAVE__FRAME__TYPE_END:
		strand->far_gone |= frame->type_case == ENCLAVE__FRAME__TYPE_GONE;
		strand->far_ended = true;
		break;
	default:
		return false;
	}
	advance(strand, 0);
	return true;
}
