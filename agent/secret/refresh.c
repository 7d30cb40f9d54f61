/* SPDX-License-Identifier: Apache-2.0 */
/* When a secret is fetched again, and what becomes of it if that fails. */
#include <sys/timerfd.h>

#include "agent/sandbox/supervisor.h"
#include "agent/secret/custody.h"
#include "agent/secret/schedule.h"
#include "base/backoff.h"
#include "base/clock.h"

#define REJECTIONS_FORGOTTEN_NS (300 * NS_PER_SECOND)

void held_secret_schedule(struct held_secret *secret)
{
	secret->failures = 0;
	secret->due_ns = secret->form == SECRET_ROOTS
	                         ? SECRET_NEVER
	                         : secret_next_fetch_ns(secret->source, secret->value.expires_ns);
}

static void withdraw(struct custody *custody, struct held_secret *secret, const char *why)
{
	guarded_free(&secret->value.value);
	custody->changed(custody->supervisor, secret);
	held_secret_log(custody, secret, "revoke", why);
	supervisor_notice(custody->supervisor,
	                  "the secret %s is withdrawn, and its requests fail until it is back: %s",
	                  secret->label, why);
}

/* A vault that is down takes nothing away. A file that stays gone was meant to. */
static void on_failure(struct custody *custody, struct held_secret *secret, const char *why)
{
	secret->due_ns = clock_ns(CLOCK_BOOTTIME) + backoff_ms(secret->failures) * NS_PER_MS;
	secret->failures++;
	if (secret_failure_is_logged(secret->failures))
		held_secret_log(custody, secret, "fail", why);
	if (*secret->source->file && secret->failures > SECRET_FILE_FAILURES_BORNE &&
	    secret->value.value.data)
		withdraw(custody, secret, why);
}

static void advance(struct custody *custody, struct held_secret *secret)
{
	struct error err;
	int r = -EINPROGRESS;

	if (secret->fetch.fd >= 0)
		r = held_secret_collect(custody, secret, &err);
	else if (secret->due_ns <= clock_ns(CLOCK_BOOTTIME))
		r = held_secret_fetch(custody, secret, &err) ?: -EINPROGRESS;
	if (r > 0) {
		custody->changed(custody->supervisor, secret);
		held_secret_log(custody, secret, "refresh", "");
	}
	if (r >= 0)
		held_secret_schedule(secret);
	else if (r != -EINPROGRESS)
		on_failure(custody, secret, err.message);
	if (secret->value.value.data && secret->value.expires_ns &&
	    !secret_life_left_ns(secret->value.expires_ns))
		withdraw(custody, secret, "it has expired");
}

void custody_serve(struct custody *custody)
{
	struct itimerspec timer = {};
	uint64_t next = SECRET_NEVER;

	for (size_t i = 0; i < custody->count; i++) {
		struct held_secret *secret = custody->items[i];

		advance(custody, secret);
		next = MIN(next,
		           secret->fetch.fd >= 0 ? secret->fetch.deadline_ns : secret->due_ns);
		if (secret->value.value.data && secret->value.expires_ns)
			next = MIN(next, clock_ns(CLOCK_BOOTTIME) +
			                         secret_life_left_ns(secret->value.expires_ns));
	}
	if (next != SECRET_NEVER)
		timer.it_value = (struct timespec){ next / NS_PER_SECOND, next % NS_PER_SECOND };
	timerfd_settime(custody->timer_fd, TFD_TIMER_ABSTIME, &timer, NULL);
}

/* A workload may be able to draw a 401 at will, and must not set the pace of the vault's calls. */
void custody_doubt(struct custody *custody, const char *name)
{
	uint64_t now = clock_ns(CLOCK_BOOTTIME), due = now;

	for (size_t i = 0; i < custody->count; i++) {
		struct held_secret *secret = custody->items[i];

		if (strcmp(secret->name, name) != 0 || secret->form == SECRET_ROOTS ||
		    secret->failures || secret->fetch.fd >= 0 || secret->rejected_ns > now)
			continue;
		if (now - secret->rejected_ns > REJECTIONS_FORGOTTEN_NS)
			secret->rejections = 0;
		if (secret->rejections)
			due = MAX(now,
			          secret->rejected_ns + backoff_ms(secret->rejections) * NS_PER_MS);
		secret->rejections++;
		secret->rejected_ns = due;
		secret->due_ns = MIN(secret->due_ns, due);
	}
}
