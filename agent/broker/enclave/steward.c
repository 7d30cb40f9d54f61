/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/enclave/steward.h"

#include <poll.h>
#include <string.h>

#include "agent/broker/enclave/warden.h"
#include "agent/broker/program.h"
#include "agent/confine/confine.h"
#include "agent/secret/fetch.h"
#include "agent/secret/schedule.h"
#include "base/alloc.h"
#include "base/backoff.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/pidfd.h"
#include "base/spawn.h"
#include "base/text.h"

#define DOUBT_PAUSE_NS (5 * NS_PER_SECOND)
#define WAIT_MAX_MS 60000
#define ORDERS_BUFFER (8 << 20)

struct kept_secret {
	bool wanted;
	struct fetched_secret last;
	unsigned int failures;
	uint64_t fetched_ns, due_ns; /* on CLOCK_BOOTTIME */
};

static const struct enclave_settings *settings;
static struct kept_secret *kept;
static struct channel warden = { .fd = -1, .wipes_sent = true };

/* Of a warden that has gone we hear when its errands end. */
static void deliver(const Enclave__Delivery *delivery)
{
	if (!channel_send(&warden, &delivery->base))
		channel_flush(&warden, CHANNEL_FOREVER);
}

/* Returns what the host's log is to hear of it, or NULL. */
static const char *renew(uint32_t index, struct error *err)
{
	const Corpoclaw__SecretSource *source = settings->secrets.items[index];
	const struct secret_request request = { source,
		                                source->ssh ? SECRET_SSH_KEY : SECRET_FOR_HEADER,
		                                .shows_errors = true };
	struct kept_secret *secret = &kept[index];
	struct guarded *old = &secret->last.value;
	struct fetched_secret fresh = {};
	int r = secret_fetch_now(&request, &fresh, err);
	bool same = !r && old->size == fresh.value.size &&
	            !memcmp(old->data ?: "", fresh.value.data, old->size) &&
	            fresh.expires_ns == secret->last.expires_ns;

	secret->fetched_ns = clock_ns(CLOCK_BOOTTIME);
	if (!r) {
		guarded_free(old);
		secret->last = fresh;
		secret->failures = 0;
		secret->due_ns = secret_next_fetch_ns(source, fresh.expires_ns);
		return same ? NULL : "refresh";
	}
	secret->due_ns = secret->fetched_ns + backoff_ms(secret->failures++) * NS_PER_MS;
	if (*source->file && secret->failures > SECRET_FILE_FAILURES_BORNE && old->data) {
		guarded_free(old);
		return "revoke";
	}
	return secret_failure_is_logged(secret->failures) ? "fail" : NULL;
}

static int fetch_roots(char *path, struct fetched_secret *out, struct error *err)
{
	Corpoclaw__SecretSource source = CORPOCLAW__SECRET_SOURCE__INIT;
	const struct secret_request request = { .source = &source, .form = SECRET_ROOTS };

	source.file = path;
	return *path && secret_fetch_now(&request, out, err) < 0 ? error_wrap(err, EIO, "ca_file")
	                                                         : 0;
}

static void fetch(uint32_t index, bool asked_for)
{
	const Corpoclaw__SecretSource *source = settings->secrets.items[index];
	Corpoclaw__CredentialUse news = CORPOCLAW__CREDENTIAL_USE__INIT;
	Enclave__Delivery delivery = ENCLAVE__DELIVERY__INIT;
	Broker__Secret message = BROKER__SECRET__INIT;
	struct kept_secret *secret = &kept[index];
	struct fetched_secret roots = {};
	struct error err = {};

	news.action = (char *)renew(index, &err);
	if (asked_for) {
		secret->wanted = !secret->failures && !fetch_roots(source->ca_file, &roots, &err);
		news.action = secret->wanted ? "load" : "fail";
		delivery.failure = secret->wanted ? "" : err.message;
	}
	news.kind = "secret";
	news.subject = message.name = source->name;
	news.detail = message_bytes(secret->failures || !secret->wanted ? err.message : "");
	news.expires_ns = message.expires_ns = secret->last.expires_ns;
	message.value = message_guarded_bytes(&secret->last.value);
	delivery.asked_for = asked_for;
	delivery.index = index;
	delivery.secret = &message;
	delivery.roots = message_guarded_bytes(&roots.value);
	delivery.news = &news;
	if (news.action)
		deliver(&delivery);
	guarded_free(&roots.value);
}

static void attest(const uint8_t *nonce)
{
	Corpoclaw__SecretSource source = CORPOCLAW__SECRET_SOURCE__INIT;
	const struct secret_request request = { &source, SECRET_BYTES, .shows_errors = true };
	const struct strings *attester = &settings->attester;
	_cleanup_free_ char **command = (char **)xcalloc(attester->count + 1, sizeof(*command));
	Enclave__Delivery delivery = ENCLAVE__DELIVERY__INIT;
	char digits[2 * ENCLAVE_NONCE_SIZE + 1];
	struct fetched_secret evidence = {};
	struct error err;

	text_hex(digits, nonce, ENCLAVE_NONCE_SIZE);
	for (size_t i = 0; i < attester->count; i++)
		command[source.n_command++] = attester->items[i];
	command[source.n_command++] = digits;
	source.command = command;
	source.account = "root";
	source.timeout_ms = 20000;
	delivery.asked_for = true;
	if (secret_fetch_now(&request, &evidence, &err) < 0)
		delivery.failure = err.message;
	delivery.evidence = message_guarded_bytes(&evidence.value);
	deliver(&delivery);
	guarded_free(&evidence.value);
}

static bool run_errand(void)
{
	struct errand errand;
	struct kept_secret *secret;

	if (fd_read_exact(warden.fd, &errand, sizeof(errand)) < 0)
		return false;
	if (errand.kind == ERRAND_ATTEST) {
		attest(errand.nonce);
		return true;
	}
	if (errand.index >= settings->secrets.count)
		return false;
	secret = &kept[errand.index];
	if (errand.kind == ERRAND_FETCH) {
		fetch(errand.index, true);
	} else if (errand.kind == ERRAND_FORGET) {
		secret->wanted = false;
		guarded_free(&secret->last.value);
	} else if (!secret->failures) {
		secret->due_ns = MIN(secret->due_ns, secret->fetched_ns + DOUBT_PAUSE_NS);
	}
	return true;
}

/* Returns the milliseconds until the next is due. */
static int refresh_due_secrets(void)
{
	uint64_t wait_ms = WAIT_MAX_MS;

	for (uint32_t i = 0; i < settings->secrets.count; i++) {
		uint64_t now = clock_ns(CLOCK_BOOTTIME);

		if (kept[i].wanted && kept[i].due_ns <= now) {
			fetch(i, false);
			return 0;
		}
		if (kept[i].wanted)
			wait_ms = MIN(wait_ms, (kept[i].due_ns - now) / NS_PER_MS + 1);
	}
	return (int)wait_ms;
}

int steward_run(const struct enclave_settings *given, int host)
{
	_cleanup_(pidfd_end) int pidfd = -1;
	struct warden_lines lines = { .host = host };
	struct channel broker = CHANNEL_INIT;
	pid_t self = getpid(), pid;
	struct error err;

	settings = given;
	pidfd = broker_spawn(settings->folder, BROKER_PROGRAM, BROKER_RELAYED, &broker, &err);
	if (pidfd < 0)
		return warden_turn_away(host, err.message);
	lines.broker = broker.fd;
	setsockopt(broker.fd, SOL_SOCKET, SO_SNDBUFFORCE, &(int){ ORDERS_BUFFER }, sizeof(int));
	if (spawn_socket_pair(SOCK_STREAM, &warden.fd, &lines.steward) < 0 || (pid = fork()) < 0)
		return warden_turn_away(host, strerror(errno));
	if (!pid)
		warden_run(&settings->secrets, lines, self);
	fd_close_others((int[]){ warden.fd, pidfd }, 2);
	kept = xcalloc(settings->secrets.count + 1, sizeof(*kept));
	while (poll(&(struct pollfd){ warden.fd, POLLIN, 0 }, 1, refresh_due_secrets()) <= 0 ||
	       run_errand())
		;
	confine_end_child(&pid);
	return 0;
}
