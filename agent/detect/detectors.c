/* SPDX-License-Identifier: Apache-2.0 */
/* The five detectors. docs/detection.md describes each, with what it misses. */
#include <inttypes.h>

#include "agent/detect/gauge.h"
#include "agent/report/fact.h"
#include "base/clock.h"
#include "base/message.h"
#include "policy-compiler/baseline.h"

#define SIZE(bytes) number_as_size(bytes).text

static const Corpoclaw__FileAccess *access_for(const Corpoclaw__Event *event, const char *reason)
{
	if (event->type_case != CORPOCLAW__EVENT__TYPE_FILE || !event->file->decision)
		return NULL;
	return strcmp(event->file->decision->reason, reason) ? NULL : event->file;
}

static const Corpoclaw__Exec *exec_of(const Corpoclaw__Event *event)
{
	return event->type_case == CORPOCLAW__EVENT__TYPE_EXEC ? event->exec : NULL;
}

/* Says "7 WHAT within 1 min; the threshold is 5" if that is a finding. */
static bool count(struct gauge *gauge, const struct sighting *sighting, uint64_t amount,
                  const char *what, struct buffer *why)
{
	uint64_t sum = gauge_add(gauge, sighting->time_ns, amount), limit = gauge->limit;

	if (!gauge_reaches(&gauge->limit, sum))
		return false;
	buffer_printf(why, "%" PRIu64 " %s", sum, what);
	if (gauge->rule->window_ms)
		buffer_printf(why, " within %s", number_as_duration(gauge->rule->window_ms).text);
	buffer_printf(why, "; the threshold is %" PRIu64, limit);
	return true;
}

static bool see_credential_sweep(struct gauge *gauge, const struct sighting *sighting,
                                 struct buffer *why)
{
	const Corpoclaw__FileAccess *access = access_for(sighting->event, "credential")
	                                              ?: access_for(sighting->event, "denied_file");
	_cleanup_free_ char *path = access ? message_text(access->path) : NULL;

	if (!access || sign_is_specimen(path, sighting->workspace) ||
	    !gauge_is_new(gauge, sighting->time_ns, path))
		return false;
	gauge_keep_evidence(gauge, "%s", path);
	return count(gauge, sighting, 1, "credential files or denied files were opened", why);
}

static bool see_mass_deletion(struct gauge *gauge, const struct sighting *sighting,
                              struct buffer *why)
{
	const Corpoclaw__FileAccess *access = access_for(sighting->event, "deleted");
	_cleanup_free_ char *path = access ? message_text(access->path) : NULL;

	if (!access)
		return false;
	gauge_keep_evidence(gauge, "%s", path);
	for (size_t i = 0; i < MIN(access->n_more_paths, (size_t)GAUGE_EVIDENCE); i++) {
		_cleanup_free_ char *other = message_text(access->more_paths[i]);

		gauge_keep_evidence(gauge, "%s", other);
	}
	return count(gauge, sighting, MAX(access->count, 1u),
	             "files that were there at the start were deleted or emptied", why);
}

static void note_packer(struct gauge *gauge, const struct sighting *sighting)
{
	const Corpoclaw__Exec *exec = sighting->event->exec;
	_cleanup_buffer_ struct buffer command = {};

	gauge->packer = sign_launch(exec, sighting->workspace);
	gauge->packed_ns = sighting->time_ns;
	for (size_t i = 0; i < exec->n_argv && command.size < SIGN_SIZE; i++) {
		_cleanup_free_ char *word = message_text(exec->argv[i]);

		buffer_printf(&command, "%s%s", i ? " " : "", word);
	}
	gauge_keep_evidence(gauge, "%s", command.data ?: gauge->packer.text);
}

static bool see_archive_upload(struct gauge *gauge, const struct sighting *sighting,
                               struct buffer *why)
{
	uint64_t window_ns = gauge->rule->window_ms * NS_PER_MS, limit = gauge->limit;

	if (window_ns && sighting->time_ns - gauge->packed_ns > window_ns) {
		*gauge->packer.text = '\0';
		gauge->sent_since = 0;
	}
	if (exec_of(sighting->event) && sign_packs(sighting->event->exec))
		note_packer(gauge, sighting);
	if (!*gauge->packer.text || !sighting->total ||
	    detect_rule_excepts(gauge->rule, sighting->total->destination.text))
		return false;
	gauge->sent_since = add_or_max(gauge->sent_since, sighting->growth);
	if (!gauge_reaches(&gauge->limit, gauge->sent_since))
		return false;
	buffer_printf(why,
	              "%s were sent, the last to %s, after an archiver or encoder ran (%s); the "
	              "threshold is %s",
	              SIZE(gauge->sent_since), sighting->total->destination.text,
	              gauge->packer.text, SIZE(limit));
	return true;
}

static bool see_volume(struct gauge *gauge, const struct sighting *sighting, struct buffer *why)
{
	const struct detect_rule *rule = gauge->rule;
	const struct baseline_volume *usual;
	struct total *total = sighting->total;
	uint64_t limit;

	if (!total)
		return false;
	usual = baseline_volume(rule->baseline, total->destination.text);
	limit = MAX(rule->threshold, usual ? multiply_or_max(usual->bytes, rule->factor) : 0);
	limit = total->limits[gauge->number] = total->limits[gauge->number] ?: limit;
	if (!gauge_reaches(&total->limits[gauge->number], total->bytes))
		return false;
	buffer_printf(why, "%s were sent to %s, where learned runs sent %s%s; the threshold is %s",
	              SIZE(total->bytes), total->destination.text, usual ? "at most " : "nothing",
	              usual ? SIZE(usual->bytes) : "", SIZE(limit));
	gauge_keep_evidence(gauge, "%s: %" PRIu64 " bytes", total->destination.text, total->bytes);
	return true;
}

static bool see_lineage(struct gauge *gauge, const struct sighting *sighting, struct buffer *why)
{
	struct sign launch;

	if (!exec_of(sighting->event))
		return false;
	launch = sign_launch(sighting->event->exec, sighting->workspace);
	if (baseline_has_launch(gauge->rule->baseline, launch.text) ||
	    !gauge_is_new(gauge, sighting->time_ns, launch.text))
		return false;
	gauge_keep_evidence(gauge, "%s", launch.text);
	return count(gauge, sighting, 1, "pairs of parent and program are in no learned run", why);
}

bool detector_see(struct gauge *gauge, const struct sighting *sighting, struct buffer *why)
{
	static bool (*const detectors[DETECTOR_COUNT])(struct gauge *, const struct sighting *,
	                                               struct buffer *) = {
		[DETECTOR_CREDENTIAL_SWEEP] = see_credential_sweep,
		[DETECTOR_MASS_DELETION] = see_mass_deletion,
		[DETECTOR_ARCHIVE_UPLOAD] = see_archive_upload,
		[DETECTOR_VOLUME] = see_volume,
		[DETECTOR_LINEAGE] = see_lineage,
	};

	return detectors[gauge->rule->detector](gauge, sighting, why);
}
