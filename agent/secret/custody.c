/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/secret/custody.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "agent/sandbox/supervisor.h"
#include "agent/secret/exposure.h"
#include "base/alloc.h"
#include "policy-compiler/terms.h"

#define LOOK_EVERY_MS 100

static int watch(const struct custody *custody, int operation, int fd)
{
	struct epoll_event event = { .events = EPOLLIN };

	return epoll_ctl(custody->poll_fd, operation, fd, &event) < 0 ? -errno : 0;
}

int custody_open(struct custody *custody)
{
	custody->timer_fd = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC | TFD_NONBLOCK);
	return custody->timer_fd < 0 ? -errno : watch(custody, EPOLL_CTL_ADD, custody->timer_fd);
}

void held_secret_log(const struct custody *custody, const struct held_secret *secret,
                     const char *action, const char *detail)
{
	Corpoclaw__Event event = record_event(&custody->supervisor->info);
	Corpoclaw__CredentialUse use = CORPOCLAW__CREDENTIAL_USE__INIT;

	if (secret->form == SECRET_ROOTS)
		return;
	use.kind = "secret";
	use.action = (char *)action;
	use.subject = secret->label;
	use.detail = message_bytes(detail);
	use.expires_ns = secret->value.expires_ns;
	event.type_case = CORPOCLAW__EVENT__TYPE_CREDENTIAL;
	event.credential = &use;
	supervisor_log(custody->supervisor, &event);
}

static void end_fetch(const struct custody *custody, struct held_secret *secret)
{
	/* A child that has a copy of the descriptor would keep it in the set. */
	if (secret->fetch.fd >= 0)
		watch(custody, EPOLL_CTL_DEL, secret->fetch.fd);
	secret_fetch_end(&secret->fetch);
}

int held_secret_fetch(struct custody *custody, struct held_secret *secret, struct error *err)
{
	const struct supervisor *supervisor = custody->supervisor;
	_cleanup_(strings_free) struct strings environment = {};
	struct secret_request request = {
		.source = secret->source,
		.form = secret->form,
		.caller = secret->is_callers ? &supervisor->user : NULL,
	};
	int r;

	strings_add(&environment, xasprintf("CORPOCLAW_SANDBOX=%s", supervisor->info.sandbox));
	strings_add(&environment, xasprintf("CORPOCLAW_TENANT=%s", supervisor->info.tenant));
	strings_add(&environment, xasprintf("CORPOCLAW_USER=%s", supervisor->info.user));
	request.environment = strings_list(&environment);
	r = secret_fetch_start(&secret->fetch, &request, err);
	if (r < 0)
		return r;
	r = watch(custody, EPOLL_CTL_ADD, secret->fetch.fd);
	if (r < 0)
		end_fetch(custody, secret);
	return r < 0 ? error_errno(err, r, "cannot wait for it") : 0;
}

int held_secret_collect(struct custody *custody, struct held_secret *secret, struct error *err)
{
	struct supervisor *supervisor = custody->supervisor;
	struct guarded *old = &secret->value.value;
	struct fetched_secret fresh = {};
	int r = secret_fetch_collect(&secret->fetch, &fresh, err);
	bool same;

	if (r == -EINPROGRESS)
		return r;
	end_fetch(custody, secret);
	if (r < 0)
		return r;
	same = old->data && old->size == fresh.value.size &&
	       !memcmp(old->data, fresh.value.data, old->size);
	if (!same && secret->form != SECRET_ROOTS) {
		redactor_learn_secret(&supervisor->redactor, secret, fresh.value.data,
		                      fresh.value.size);
		/* Before the start there is no sandbox to look at. */
		if (supervisor->started)
			r = secret_check_exposure(supervisor, secret->source->file, &fresh, err);
	}
	if (r < 0) {
		guarded_free(&fresh.value);
		return r;
	}
	same &= fresh.expires_ns == secret->value.expires_ns;
	guarded_free(old);
	secret->value = fresh;
	return !same;
}

int custody_want(struct custody *custody, const Corpoclaw__SecretSource *source, bool is_callers,
                 enum secret_form form, struct held_secret **out, struct error *err)
{
	const char *label = *source->name ? source->name : source->file;
	struct held_secret *secret;
	bool label_taken = false;
	size_t wanted = 0;

	*out = NULL;
	for (size_t i = 0; i < custody->count; i++) {
		secret = custody->items[i];
		wanted += secret->wanted;
		label_taken |= !strcmp(secret->label, label);
		if (secret->is_callers == is_callers && secret->form == form &&
		    !terms_compare(secret->source, source))
			*out = secret;
	}
	if (wanted == CUSTODY_MAX && !(*out && (*out)->wanted))
		return error_set(err, E2BIG, "a sandbox can have %d secrets and CA files at most",
		                 CUSTODY_MAX);
	if (!*out) {
		*out = custody->items[custody->count++] = xcalloc(1, sizeof(**out));
		**out = (struct held_secret){
			.label = xstrdup(label),
			.name = label_taken ? xasprintf("%s*%u", label, ++custody->serial)
			                    : xstrdup(label),
			.source = message_copy(&source->base),
			.form = form,
			.is_callers = is_callers,
			.fetch = SECRET_FETCH_INIT,
		};
	}
	(*out)->wanted = true;
	return 0;
}

static int blame(const struct custody *custody, const struct held_secret *secret, int r,
                 struct error *err)
{
	const char *kind = secret->form == SECRET_ROOTS ? "the CA file" : "the secret";
	struct error cause = *err;

	held_secret_log(custody, secret, "fail", cause.message);
	if (r == -EACCES && secret->is_callers)
		return error_set(
			err, r,
			"%s %s: %s; a policy's files are opened with the rights of %s, unless "
			"the agent's `secrets` binds them to the rule's host",
			kind, secret->label, cause.message, custody->supervisor->account->name);
	return error_wrap(err, r, "%s %s", kind, secret->label);
}

/* False if the user gives up, or a signal says so. */
static bool await_input(const struct supervisor *supervisor, int fd)
{
	struct pollfd sources[] = {
		{ .fd = fd, .events = POLLIN },
		{ .fd = supervisor->client.fd, .events = POLLRDHUP },
		{ .fd = supervisor->signal_fd, .events = POLLIN },
	};

	poll(sources, ARRAY_SIZE(sources), LOOK_EVERY_MS);
	return !sources[1].revents && !sources[2].revents;
}

int custody_load(struct custody *custody, struct error *err)
{
	for (size_t i = 0; i < custody->count; i++) {
		struct held_secret *secret = custody->items[i];
		int r = secret->in_use ? 0 : held_secret_fetch(custody, secret, err);

		if (r < 0)
			return blame(custody, secret, r, err);
	}
	for (size_t i = 0; i < custody->count; i++) {
		struct held_secret *secret = custody->items[i];
		int r;

		if (secret->in_use)
			continue;
		while ((r = held_secret_collect(custody, secret, err)) == -EINPROGRESS)
			if (!await_input(custody->supervisor, secret->fetch.fd))
				return error_set(err, ECANCELED, "given up while %s was fetched",
				                 secret->label);
		if (r < 0)
			return blame(custody, secret, r, err);
		held_secret_log(custody, secret, "load", "");
		held_secret_schedule(secret);
	}
	return 0;
}

static void release(struct custody *custody, struct held_secret *secret)
{
	end_fetch(custody, secret);
	guarded_free(&secret->value.value);
	if (secret->in_use)
		custody->changed(custody->supervisor, secret);
	message_free(secret->source);
	free(secret->label);
	free(secret->name);
	free(secret);
}

void custody_settle(struct custody *custody, bool adopted)
{
	size_t kept = 0;

	for (size_t i = 0; i < custody->count; i++) {
		struct held_secret *secret = custody->items[i];

		if (!(adopted ? secret->wanted : secret->in_use)) {
			release(custody, secret);
			continue;
		}
		secret->in_use = true;
		secret->wanted = false;
		custody->items[kept++] = secret;
		if (adopted)
			custody->changed(custody->supervisor, secret);
	}
	custody->count = kept;
	timerfd_settime(custody->timer_fd, 0, &(struct itimerspec){ .it_value.tv_nsec = 1 }, NULL);
}

void custody_close(struct custody *custody)
{
	while (custody->count)
		release(custody, custody->items[--custody->count]);
	closep(&custody->timer_fd);
}
