/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/image/image.h"

#include "agent/image/cache.h"
#include "agent/image/registry.h"
#include "agent/image/unpacker.h"
#include "base/file.h"

/* One call of image_open(). */
struct job {
	const struct image_request *request;
	struct image_reference reference;
	struct image_cache cache;
	struct image_draft work; /* for all but the root itself */
	struct image_unpacker unpacker;
};

static void job_free(struct job *job)
{
	closep(&job->unpacker.scratch);
	closep(&job->unpacker.source);
	image_draft_close(&job->work);
	image_cache_close(&job->cache);
	image_reference_free(&job->reference);
}

static int job_start(struct job *job, struct error *err)
{
	const struct image_request *request = job->request;
	int r = image_reference_open(request, &job->reference, err);

	r = r ?: image_cache_open(request->state_dir, request->user->uid, &job->cache, err);
	r = r ?: image_draft_create(&job->cache, &job->work, err);
	if (r < 0)
		return r;
	job->unpacker.source = TAKE_FD(job->reference.source);
	job->unpacker.name = job->unpacker.source < 0 ? "" : job->reference.name;
	job->unpacker.scratch =
		file_open_resolved(job->work.dir, "scratch", O_RDWR | O_CREAT, 0600, 0);
	if (job->unpacker.scratch < 0)
		return error_errno(err, job->unpacker.scratch, "cannot write in %s",
		                   job->cache.path);
	return 0;
}

static int learn_digest(struct job *job, struct error *err)
{
	_cleanup_buffer_ struct buffer description = {};
	_cleanup_close_ int folder = image_draft_add_folder(&job->work, "resolve", err);
	int r;

	if (folder < 0)
		return folder;
	if (job->unpacker.source < 0)
		return image_registry_resolve(&job->reference, job->request->user, folder, err);
	r = image_unpacker_describe(&job->unpacker, folder, &description, err);
	if (r == 0)
		job->reference.digest = buffer_take(&description);
	return r;
}

static int pull(struct job *job, struct error *err)
{
	_cleanup_close_ int folder = image_draft_add_folder(&job->work, "pull", err);

	if (folder < 0)
		return folder;
	job->unpacker.source =
		image_registry_pull(&job->reference, job->request->user, folder, err);
	return MIN(job->unpacker.source, 0);
}

static int unpack(struct job *job, struct error *err)
{
	_cleanup_(image_draft_close) struct image_draft entry = {};
	_cleanup_buffer_ struct buffer description = {};
	_cleanup_close_ int root = -1;
	const char *digest = job->reference.digest;
	bool remote = job->unpacker.source < 0;
	int r = remote ? pull(job, err) : 0;

	r = r ?: image_draft_create(&job->cache, &entry, err);
	root = r ?: image_draft_add_folder(&entry, "root", err);
	if (root < 0)
		return root;
	/* A registry's digest may be an index's, from which skopeo has picked and checked ours. */
	r = image_unpacker_extract(&job->unpacker, root, remote ? NULL : digest, &description, err);
	return r ?: image_draft_publish(&entry, digest, &description, err);
}

static int find_or_unpack(struct job *job, struct image *out, struct error *err)
{
	const char *digest = job->reference.digest;
	_cleanup_close_ int lock = image_cache_lock(&job->cache, digest, err);
	int r = lock < 0 ? lock : image_cache_find(&job->cache, digest, out, err);

	r = r ?: unpack(job, err);
	r = r ?: image_cache_find(&job->cache, digest, out, err);
	return r ?: error_set(err, ENOENT, "it was removed from %s meanwhile", job->cache.path);
}

int image_open(const struct image_request *request, struct image *out, struct error *err)
{
	_cleanup_(job_free) struct job job = {
		.request = request,
		.cache.dir = -1,
		.unpacker = { .request = request, .source = -1, .scratch = -1 },
	};
	int r = job_start(&job, err);

	if (r == 0 && !job.reference.digest)
		r = learn_digest(&job, err);
	r = r ?: find_or_unpack(&job, out, err);
	return r < 0 ? error_wrap(err, r, "image %s", request->reference) : 0;
}

void image_free(struct image *image)
{
	for (char **entry = image->environment; entry && *entry; entry++)
		free(*entry);
	free((void *)image->environment);
	free(image->digest);
	free(image->root);
	*image = (struct image){};
}
