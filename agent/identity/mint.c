/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/identity/mint.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "base/clock.h"

static int fill(const struct authority_place *place, const char *spiffe_id, struct minted *out)
{
	_cleanup_authority_ Corpoclaw__Authority *authority = NULL;
	_cleanup_(svid_free) struct svid svid = {};
	int r = authority_open(place, &authority, &out->failure);

	if (r < 0)
		return r;
	out->is_ageing = authority_is_ageing(authority, place->now);
	r = authority_issue(authority, place, spiffe_id, &svid, &out->failure);
	if (r < 0)
		return r;
	if (svid.chain.size >= sizeof(out->chain) || svid.key.size >= sizeof(out->key))
		return error_set(&out->failure, E2BIG, "the CA's chain is longer than %zu KiB",
		                 sizeof(out->chain) >> 10);
	memcpy(out->chain, svid.chain.data, svid.chain.size);
	memcpy(out->key, svid.key.data, svid.key.size);
	memcpy(out->serial, svid.serial, sizeof(out->serial));
	out->expires = svid.expires;
	return 0;
}

struct minted *mint_svid(const Corpoclaw__IdentitySettings *settings, const char *state_dir,
                         const char *spiffe_id)
{
	const struct authority_place place = { settings, state_dir,
		                               clock_ns(CLOCK_REALTIME) / NS_PER_SECOND };
	struct minted *minted = mmap(NULL, sizeof(*minted), PROT_READ | PROT_WRITE,
	                             MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t pid;

	if (minted == MAP_FAILED)
		abort();
	minted->result = error_set(&minted->failure, ECHILD, "the process that signs has died");
	pid = fork();
	if (pid == 0) {
		minted->result = fill(&place, spiffe_id, minted);
		_exit(EXIT_SUCCESS);
	}
	if (pid < 0)
		minted->result = error_errno(&minted->failure, errno, "cannot start a process");
	else
		TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
	return minted;
}

void minted_free(struct minted *minted)
{
	explicit_bzero(minted->key, sizeof(minted->key));
	munmap(minted, sizeof(*minted));
}
