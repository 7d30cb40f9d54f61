/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/template/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/macro.h"
#include "base/status_line.h"

#define BAR "####################"
#define BAR_WIDTH ((int)sizeof(BAR) - 1)
#define REDRAW_NS (100 * NS_PER_MS)
#define MIB(bytes) (((bytes) + (1 << 20) - 1) >> 20)

static void draw(struct progress *progress)
{
	uint64_t total = MAX(progress->total, progress->done);

	fprintf(stderr, "\r[%u/%u] %-28s [%-*.*s] %" PRIu64 " of %" PRIu64 " MiB\033[K",
	        progress->step, progress->steps, progress->title, BAR_WIDTH,
	        (int)(progress->done * BAR_WIDTH / total), BAR, MIB(progress->done), MIB(total));
	progress->drawn_ns = clock_ns(CLOCK_MONOTONIC);
}

static void advance(struct meter *meter, uint64_t bytes)
{
	struct progress *progress = (struct progress *)meter;

	progress->done += bytes;
	if (progress->drawn_ns && clock_ns(CLOCK_MONOTONIC) - progress->drawn_ns >= REDRAW_NS)
		draw(progress);
}

struct progress progress_begin(unsigned int steps)
{
	return (struct progress){
		.meter.advance = advance,
		.steps = steps,
		.terminal = fd_takes_escapes(STDERR_FILENO),
	};
}

void progress_end_line(struct progress *progress)
{
	if (!progress->drawn_ns)
		return;
	draw(progress);
	fputc('\n', stderr);
	progress->drawn_ns = 0;
}

void progress_complete(struct progress *progress)
{
	progress->total = progress->done = MAX(progress->done, progress->total);
	progress_end_line(progress);
}

void progress_step(struct progress *progress, const char *title, uint64_t total)
{
	progress_complete(progress);
	progress->step++;
	progress->title = title;
	progress->done = 0;
	progress->total = total;
	if (progress->terminal && total)
		draw(progress);
	else
		fprintf(stderr, "[%u/%u] %s\n", progress->step, progress->steps, title);
}
