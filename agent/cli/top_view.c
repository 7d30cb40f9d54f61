/* SPDX-License-Identifier: Apache-2.0 */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "agent/cli/colour.h"
#include "agent/cli/top.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

#define SECTIONS 3
#define FIXED_ROWS (1 + 2 * SECTIONS) /* the summary, and a gap and a heading for each section */
#define WIDE_COLUMNS 110

#define SANDBOX_ROW "%-12s %-*s %-8s %-*s %5s %4s %6s %5s %s"
#define FLOW_ROW "%-12s %-*s %5s %6s %6s %7s %7s"

struct page {
	struct top_window window;
	struct buffer *out;
	unsigned int lines;
	int name_width; /* of a user or a policy; a host has three times that */
};

struct cell {
	char text[256];
};

struct owned_flow {
	const char *sandbox;
	const Corpoclaw__OpenFlow *flow;
};

static size_t bytes_within(const char *text, size_t characters)
{
	size_t size = 0;

	for (; text[size]; size++)
		if ((text[size] & 0xc0) != 0x80 && !characters--)
			break;
	return size;
}

/* All of a line is escaped here, whoever wrote its parts. */
static _printf_(3, 4) void put_line(struct page *page, enum colour colour, const char *format, ...)
{
	_cleanup_buffer_ struct buffer shown = {};
	unsigned int rows = page->window.rows;
	va_list arguments;
	char raw[1024];

	if (rows && page->lines == rows)
		return;
	va_start(arguments, format);
	vsnprintf(raw, sizeof(raw), format, arguments);
	va_end(arguments);
	for (char *at = raw; (at = strchr(at, '\n'));)
		*at = ' ';
	buffer_append(&shown, "", 0);
	text_escape_message(&shown, raw);
	page->lines++;
	if (rows)
		buffer_printf(page->out, "\033[%uH\033[K", page->lines);
	buffer_printf(page->out, "%s%.*s%s%s", colour_on(STDOUT_FILENO, colour),
	              (int)bytes_within(shown.data, rows ? page->window.columns : SIZE_MAX),
	              shown.data, colour ? colour_off(STDOUT_FILENO) : "", rows ? "" : "\n");
}

static _printf_(1, 2) struct cell cell(const char *format, ...)
{
	va_list arguments;
	struct cell cell;

	va_start(arguments, format);
	vsnprintf(cell.text, sizeof(cell.text), format, arguments);
	va_end(arguments);
	return cell;
}

/* A screen has to keep its columns. A host's name loses its start, since its end says whose it is.
 */
static struct cell name_cell(const struct page *page, const char *name, int width, bool is_host)
{
	size_t length = strlen(name);

	if (!page->window.rows || length <= (size_t)width)
		return cell("%s", *name ? name : "-");
	return is_host ? cell("~%s", name + length - width + 1)
	               : cell("%.*s~", (int)bytes_within(name, width - 1), name);
}

static struct cell size_cell(uint64_t bytes)
{
	const char *unit = "BKMGTPE";
	double value = (double)bytes;

	for (; value >= 1000; unit++)
		value /= 1024;
	return cell("%.*f%c", *unit != 'B' && value < 10, value, *unit);
}

static struct cell age_cell(uint64_t started_ns)
{
	uint64_t now = clock_ns(CLOCK_REALTIME),
		 seconds = (now - MIN(now, started_ns)) / NS_PER_SECOND;

	if (seconds < 3600)
		return cell("%" PRIu64 ":%02" PRIu64, seconds / 60, seconds % 60);
	return seconds < 360000 ? cell("%" PRIu64 "h%02" PRIu64, seconds / 3600, seconds / 60 % 60)
	                        : cell("%" PRIu64 "d", seconds / 86400);
}

static const Corpoclaw__Activity *activity_of(const Corpoclaw__SandboxActivity *entry)
{
	static const Corpoclaw__Activity unknown = CORPOCLAW__ACTIVITY__INIT;

	return entry->activity ?: &unknown;
}

static struct cell state_cell(const Corpoclaw__SandboxActivity *entry)
{
	const Corpoclaw__Activity *activity = activity_of(entry);
	bool detached = !strcmp(entry->info->client, "detached");
	struct cell state = cell("%s", detached ? "detached" : "running");

	if (!entry->activity && !entry->silent)
		return cell("starting");
	if (entry->silent)
		return cell("silent");
	for (size_t i = 0; i < activity->n_states; i++)
		state = i ? cell("%s,%s", state.text, activity->states[i])
		          : cell("%s", activity->states[0]);
	return *entry->info->phase ? cell("%s (%s)", state.text, entry->info->phase) : state;
}

static void put_sandbox(struct page *page, const Corpoclaw__SandboxActivity *entry)
{
	const Corpoclaw__Activity *activity = activity_of(entry);
	const Corpoclaw__SandboxInfo *info = entry->info;
	int width = page->name_width;

	put_line(page, activity->n_states ? COLOUR_WARNING : COLOUR_NONE, SANDBOX_ROW,
	         info->sandbox, width, name_cell(page, info->user, width, false).text,
	         name_cell(page, info->runtime, 8, false).text, width,
	         name_cell(page, info->policy_name, width, false).text,
	         age_cell(info->started_ns).text, cell("%u%%", (activity->millicpus + 5) / 10).text,
	         activity->memory_bytes ? size_cell(activity->memory_bytes).text : "-",
	         activity->processes ? cell("%u", activity->processes).text : "-",
	         state_cell(entry).text);
}

static void put_flow(struct page *page, const struct owned_flow *owned)
{
	const Corpoclaw__OpenFlow *flow = owned->flow;
	struct cell name = cell("%s%s%s", flow->inbound ? "from " : "", flow->name,
	                        strcmp(flow->protocol, "udp") ? "" : " (udp)");
	int width = 3 * page->name_width;

	put_line(page, COLOUR_NONE, FLOW_ROW, owned->sandbox, width,
	         name_cell(page, name.text, width, true).text, cell("%u", flow->port).text,
	         size_cell(flow->bytes_sent).text, size_cell(flow->bytes_received).text,
	         size_cell(flow->sent_per_second).text, size_cell(flow->received_per_second).text);
}

static void put_verdict(struct page *page, const Corpoclaw__RecentVerdict *verdict)
{
	bool allowed = verdict->verdict == CORPOCLAW__VERDICT__VERDICT_ALLOW;

	put_line(page, allowed ? COLOUR_NONE : colour_of_verdict(verdict->verdict), "%-12s %5s %s",
	         verdict->sandbox, age_cell(verdict->time_ns).text, verdict->text);
}

static int compare_sandboxes(const void *a, const void *b)
{
	const Corpoclaw__SandboxActivity *left = *(void *const *)a, *right = *(void *const *)b;
	const Corpoclaw__Activity *first = activity_of(left), *second = activity_of(right);

	if (!first->n_states != !second->n_states)
		return first->n_states ? -1 : 1;
	if (first->millicpus / 10 != second->millicpus / 10)
		return first->millicpus > second->millicpus ? -1 : 1;
	return strcmp(left->info->sandbox, right->info->sandbox);
}

static int compare_flows(const void *a, const void *b)
{
	const struct owned_flow *left = a, *right = b;
	uint64_t first = left->flow->sent_per_second + left->flow->received_per_second;
	uint64_t second = right->flow->sent_per_second + right->flow->received_per_second;

	if (first != second)
		return first > second ? -1 : 1;
	return strcmp(left->sandbox, right->sandbox)
	               ?: (int)left->flow->source_port - (int)right->flow->source_port;
}

/* The sections take the rows in turn, the sandboxes two at a time, until each has all it wants. */
static void share_rows(unsigned int rows, const size_t wanted[SECTIONS], size_t given[SECTIONS])
{
	static const int turns[] = { 0, 1, 2, 0 };
	size_t left = MIN(rows ? rows - MIN(rows, FIXED_ROWS) : SIZE_MAX,
	                  wanted[0] + wanted[1] + wanted[2]);

	for (size_t turn = 0; left; turn++) {
		int section = turns[turn % ARRAY_SIZE(turns)];

		if (given[section] < wanted[section]) {
			given[section]++;
			left--;
		}
	}
}

static struct cell count_cell(size_t shown, size_t all)
{
	return shown < all ? cell("%zu of %zu", shown, all) : cell("%zu", all);
}

void top_draw(Corpoclaw__Overview *overview, struct top_window window, struct buffer *out)
{
	struct page page = { window, out,
		             .name_width = window.rows && window.columns < WIDE_COLUMNS ? 10 : 16 };
	size_t flow_count = 0, open_flows = 0, given[SECTIONS] = {};
	_cleanup_free_ struct owned_flow *flows = NULL;
	uint64_t memory = 0, millicpus = 0;

	for (size_t i = 0; i < overview->n_sandboxes; i++) {
		const Corpoclaw__Activity *activity = activity_of(overview->sandboxes[i]);

		memory += activity->memory_bytes;
		millicpus += activity->millicpus;
		open_flows += activity->open_flows;
		for (size_t j = 0; j < activity->n_flows; j++)
			*ARRAY_PUSH(flows, flow_count) =
				(struct owned_flow){ overview->sandboxes[i]->info->sandbox,
				                     activity->flows[j] };
	}
	if (overview->n_sandboxes)
		qsort((void *)overview->sandboxes, overview->n_sandboxes,
		      sizeof(*overview->sandboxes), compare_sandboxes);
	if (flow_count)
		qsort(flows, flow_count, sizeof(*flows), compare_flows);
	share_rows(window.rows,
	           (size_t[]){ overview->n_sandboxes, flow_count, overview->n_verdicts }, given);

	put_line(&page, COLOUR_NONE,
	         "sandboxes: %s   flows: %s   processor: %" PRIu64 "%%   memory: %s%s",
	         count_cell(given[0], overview->n_sandboxes).text,
	         count_cell(given[1], open_flows).text, (millicpus + 5) / 10,
	         size_cell(memory).text, window.rows ? "   q quits" : "");
	put_line(&page, COLOUR_NONE, "%s", "");
	put_line(&page, COLOUR_HEADING, SANDBOX_ROW, "SANDBOX", page.name_width, "USER", "RUNTIME",
	         page.name_width, "POLICY", "AGE", "CPU", "MEMORY", "PROCS", "STATE");
	for (size_t i = 0; i < given[0]; i++)
		put_sandbox(&page, overview->sandboxes[i]);
	put_line(&page, COLOUR_NONE, "%s", "");
	put_line(&page, COLOUR_HEADING, FLOW_ROW, "SANDBOX", 3 * page.name_width, "OPEN FLOW",
	         "PORT", "SENT", "GOT", "SENT/S", "GOT/S");
	for (size_t i = 0; i < MIN(given[1], flow_count); i++)
		put_flow(&page, &flows[i]);
	put_line(&page, COLOUR_NONE, "%s", "");
	put_line(&page, COLOUR_HEADING, "%-12s %5s %s", "SANDBOX", "AGO", "VERDICT");
	for (size_t i = 0; i < given[2]; i++)
		put_verdict(&page, overview->verdicts[i]);
	if (page.lines < window.rows)
		buffer_printf(out, "\033[%uH\033[J", page.lines + 1);
}
