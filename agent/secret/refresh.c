/* SPDX-License-Identifier: Apache-2.0 */
/* When a secret is fetched again, and what becomes of it if that fails. */
#include <sys/timerfd.h>

#include "agent/sandbox/supervisor.h"
#include "agent/secret/custody.h"
#include "base/backoff.h"
#include "base/clock.h"

#define FILE_REFRESH_MS 15000
#define SOONEST_MS 200    /* however short a lease is */
#define FAILURES_LOGGED 8 /* in a row; after those, one in as many */
/* A file that is being replaced may be missing or empty for a moment. */
#define FILE_FAILURES_BORNE 4
#define REJECTIONS_FORGOTTEN_NS (300 * NS_PER_SECOND)
#define NEVER UINT64_MAX

static uint64_t life_left_ns(const struct held_secret *secret)
{
	uint64_t now = clock_ns(CLOCK_REALTIME), end = secret->value.expires_ns;

	return end - MIN(end, now);
}

void held_secret_schedule(struct held_secret *secret)
{
	uint64_t every_ms = secret->source->refresh_ms
	                            ?: *secret->source->file ? FILE_REFRESH_MS
	                                                     : 0;
	uint64_t wait_ns = every_ms && secret->form != SECRET_ROOTS ? every_ms * NS_PER_MS : NEVER;

	/* The last third of its life is for trying again. */
	if (secret->value.expires_ns)
		wait_ns = MIN(wait_ns, MAX(life_left_ns(secret) / 3 * 2, SOONEST_MS * NS_PER_MS));
	secret->failures = 0;
	secret->due_ns = wait_ns == NEVER ? NEVER : clock_ns(CLOCK_BOOTTIME) + wait_ns;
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
	if (secret->failures <= FAILURES_LOGGED || secret->failures % FAILURES_LOGGED == 0)
		held_secret_log(custody, secret, "fail", why);
	if (*secret->source->file && secret->failures > FILE_FAILURES_BORNE &&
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
	if (secret->value.value.data && secret->value.expires_ns && !life_left_ns(secret))
		withdraw(custody, secret, "it has expired");
}

void custody_serve(struct custody *custody)
{
	struct itimerspec timer = {};
	uint64_t next = NEVER;

	for (size_t i = 0; i < custody->count; i++) {
		struct held_secret *secret = custody->items[i];

		advance(custody, secret);
		next = MIN(next,
		           secret->fetch.fd >= 0 ? secret->fetch.deadline_ns : secret->due_ns);
		if (secret->value.value.data && secret->value.expires_ns)
			next = MIN(next, clock_ns(CLOCK_BOOTTIME) + life_left_ns(secret));
	}
	if (next != NEVER)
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
