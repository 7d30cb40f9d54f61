/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/broker/git/history.h"

#include <openssl/evp.h>
#include <search.h>

#include "base/alloc.h"

#define STEPS_MAX 4000000
#define COMMIT_OVERHEAD (sizeof(struct commit) + 96) /* with its node in the tree */

struct commit {
	struct object_id id; /* first: it is the key */
	struct buffer text;  /* without data, if it is known only as a parent */
	struct commit **parents;
	size_t parent_count;
	uint64_t walk;       /* the last that came here */
	struct commit *next; /* in that walk's queue */
};

struct history {
	size_t id_size;
	void *commits; /* a balanced tree, since the workload picks the parents' names */
	size_t size;
	uint64_t walks, steps;
};

struct history *history_new(size_t id_size)
{
	struct history *history = xcalloc(1, sizeof(*history));

	history->id_size = id_size;
	return history;
}

static void commit_free(void *pointer)
{
	struct commit *commit = pointer;

	buffer_free(&commit->text);
	free((void *)commit->parents);
	free(commit);
}

void history_free(struct history *history)
{
	tdestroy(history->commits, commit_free);
	free(history);
}

static struct commit *find(const struct history *history, const struct object_id *id)
{
	struct commit **found = (struct commit **)tfind(id, &history->commits, object_id_compare);

	return found ? *found : NULL;
}

static struct commit *find_or_make(struct history *history, const struct object_id *id)
{
	struct commit *commit = find(history, id);

	if (commit)
		return commit;
	commit = xcalloc(1, sizeof(*commit));
	commit->id = *id;
	history->size += COMMIT_OVERHEAD;
	if (!tsearch(commit, &history->commits, object_id_compare))
		abort();
	return commit;
}

static bool name_commit(size_t id_size, const void *text, size_t size, struct object_id *out)
{
	EVP_MD_CTX *hash = EVP_MD_CTX_new();
	char header[32];
	int length = snprintf(header, sizeof(header), "commit %zu", size);
	bool named = hash &&
	             EVP_DigestInit(hash, id_size == SHA1_ID_SIZE ? EVP_sha1() : EVP_sha256()) &&
	             EVP_DigestUpdate(hash, header, length + 1) &&
	             EVP_DigestUpdate(hash, text, size) && EVP_DigestFinal(hash, out->bytes, NULL);

	EVP_MD_CTX_free(hash);
	return named;
}

/* As in git, a line counts only if more follows it. */
static bool take_line(const char **at, const char *end, const char *word, size_t id_size,
                      struct object_id *out)
{
	size_t length = strlen(word) + 2 * id_size + 1;

	if ((size_t)(end - *at) <= length || memcmp(*at, word, strlen(word)) != 0 ||
	    !object_id_parse(*at + strlen(word), id_size, out) || (*at)[length - 1] != '\n')
		return false;
	*at += length;
	return true;
}

/* Git takes for parents only the lines that come straight after the tree's. */
static void link_parents(struct history *history, struct commit *commit)
{
	const char *at = commit->text.data, *end = at + commit->text.size;
	struct object_id id;

	if (!take_line(&at, end, "tree ", history->id_size, &id))
		return;
	while (history->size <= HISTORY_SIZE_MAX &&
	       take_line(&at, end, "parent ", history->id_size, &id))
		*ARRAY_PUSH(commit->parents, commit->parent_count) = find_or_make(history, &id);
}

const struct buffer *history_add(struct history *history, const void *text, size_t size)
{
	struct object_id id = {};
	struct commit *commit;

	/* Even for one that is known, as that bounds the hashing too. */
	history->size += size + sizeof(*commit);
	if (history->size > HISTORY_SIZE_MAX || !name_commit(history->id_size, text, size, &id))
		return NULL;
	commit = find_or_make(history, &id);
	if (!commit->text.data) {
		commit->text = (struct buffer){ xcalloc(1, size + 1), size, size + 1 };
		memcpy(commit->text.data, text, size);
		link_parents(history, commit);
	}
	return &commit->text;
}

const struct buffer *history_find(const struct history *history, const struct object_id *id)
{
	const struct commit *commit = find(history, id);

	return commit && commit->text.data ? &commit->text : NULL;
}

bool history_descends(struct history *history, const struct object_id *new,
                      const struct object_id *old, struct edge *edge)
{
	struct commit *commit = find_or_make(history, new), *last = commit;

	edge->count = 0;
	commit->walk = ++history->walks;
	commit->next = NULL;
	for (; commit && history->steps++ < STEPS_MAX; commit = commit->next) {
		if (!object_id_compare(&commit->id, old))
			return true;
		if (!commit->text.data && edge->count < EDGE_MAX)
			edge->ids[edge->count++] = commit->id;
		history->steps += commit->parent_count;
		for (size_t i = 0; i < commit->parent_count; i++) {
			struct commit *parent = commit->parents[i];

			if (parent->walk == history->walks)
				continue;
			parent->walk = history->walks;
			parent->next = NULL;
			last = last->next = parent;
		}
	}
	return false;
}
