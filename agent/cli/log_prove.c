/* SPDX-License-Identifier: Apache-2.0 */
/* `corpoclaw log prove` and `corpoclaw log export`. */
#include <inttypes.h>
#include <sys/stat.h>

#include "agent/cli/log.h"
#include "agent/cli/log_filter.h"
#include "agent/verify/export.h"
#include "agent/verify/single.h"
#include "base/status_line.h"

#define CHECKPOINT_USAGE        \
	"  --checkpoint FILE\n" \
	"                 prove it to the holder of this checkpoint, in place of a new one\n"

static const char prove_usage[] =
	"Usage: corpoclaw log prove (--record N | --from FILE | --tenant T...) [OPTION]...\n"
	"\n"
	"Prints a proof as JSON. `log verify --proof FILE --key KEY` checks it anywhere.\n"
	"\n"
	"  --record N     that this record is in the log\n"
	"  --from FILE    that the log continues this older checkpoint\n" CHECKPOINT_USAGE "\n"
	"With these it proves many records at once, as `log export` does:\n" LOG_FILTER_USAGE;

static const char export_usage[] =
	"Usage: corpoclaw log export [OPTION]...\n"
	"\n"
	"Prints records, one JSON object a line, with the hashes that tie them to a signed\n"
	"checkpoint and nothing else of other records. `log verify --proof FILE --key KEY`\n"
	"checks them anywhere.\n"
	"\n" LOG_FILTER_USAGE CHECKPOINT_USAGE;

/* `export` takes all but the first two. */
static const struct option options[] = {
	{ "record", required_argument, NULL, 'r' },
	{ "from", required_argument, NULL, 'f' },
	{ "checkpoint", required_argument, NULL, 'c' },
	{ "json", no_argument, NULL, 'j' },
	LOG_FILTER_OPTIONS,
	{},
};

static const struct cli_parser prove_parser = { .usage = prove_usage, .options = options };
static const struct cli_parser export_parser = { .usage = export_usage, .options = options + 2 };

struct request {
	struct log_filter filter;
	bool filtered;
	const char *record, *from, *checkpoint;
};

static int parse_options(const struct cli_parser *parser, struct request *request, int argc,
                         char **argv)
{
	for (int option; (option = cli_next_option(parser, argc, argv)) >= 0;) {
		if (option == 'r')
			request->record = optarg;
		else if (option == 'f')
			request->from = optarg;
		else if (option == 'c')
			request->checkpoint = optarg;
		else if (cli_filter_option(&request->filter, option, optarg))
			return EXIT_BAD_INPUT;
		else
			request->filtered |= option != 'j';
	}
	if (optind < argc)
		return cli_fail(EXIT_BAD_INPUT, "unexpected '%s'; see --help", argv[optind]);
	if (request->record &&
	    (!*request->record || request->record[strspn(request->record, "0123456789")]))
		return cli_fail(EXIT_BAD_INPUT, "--record takes an event's `sequence`, not '%s'",
		                request->record);
	return 0;
}

static int export(const struct log_filter *filter, const struct held_checkpoint *checkpoint,
                  struct error *err)
{
	struct export_summary summary;
	struct stat output;
	int r;

	/* Records that may come out on the same terminal would run into the line. */
	if (fstat(STDOUT_FILENO, &output) == 0 && S_ISREG(output.st_mode))
		status_line_begin("exporting");
	r = export_write(cli_state_dir(), filter, checkpoint, stdout, &summary, err);
	status_line_end();
	if (!r && summary.left_out)
		cli_fail(0, "left out %" PRIu64 " event(s) that came after the checkpoint",
		         summary.left_out);
	else if (!r && !summary.records)
		cli_fail(0, "no record matches");
	return r;
}

static int prove(const struct request *request)
{
	_cleanup_(held_checkpoint_free) struct held_checkpoint checkpoint = {}, old = {};
	json_t *proof = NULL;
	struct error err;
	int r;

	if ((request->from && held_checkpoint_read(request->from, &old, &err) < 0) ||
	    (request->checkpoint &&
	     held_checkpoint_read(request->checkpoint, &checkpoint, &err) < 0))
		return cli_fail(EXIT_BAD_INPUT, "%s", err.message);
	r = request->checkpoint ? 0 : cli_fresh_checkpoint(&checkpoint);
	if (r)
		return r;
	if (request->record)
		r = single_prove_inclusion(cli_state_dir(), strtoull(request->record, NULL, 10),
		                           &checkpoint, &proof, &err);
	else if (request->from)
		r = single_prove_consistency(cli_state_dir(), &old, &checkpoint, &proof, &err);
	else
		r = export(&request->filter, &checkpoint, &err);
	if (proof)
		cli_print_json(proof);
	return r < 0 ? cli_fail_reading_log(r == -ERANGE ? -EBADMSG : r, &err) : EXIT_SUCCESS;
}

int command_log_prove(int argc, char **argv)
{
	struct request request = {};

	if (parse_options(&prove_parser, &request, argc, argv))
		return EXIT_BAD_INPUT;
	if (!!request.record + !!request.from + request.filtered != 1)
		return cli_fail(
			EXIT_BAD_INPUT,
			"say what to prove: one of --record N, --from FILE, or a filter such as "
			"--tenant T");
	return prove(&request);
}

int command_log_export(int argc, char **argv)
{
	struct request request = {};

	return parse_options(&export_parser, &request, argc, argv) ?: prove(&request);
}
