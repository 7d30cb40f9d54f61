/* SPDX-License-Identifier: Apache-2.0 */
#include "agent/seal/sealer.h"

#include "agent/audit/chain.h"
#include "agent/audit/latest.h"
#include "agent/audit/notes.h"
#include "agent/seal/keyring.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

struct sealer {
	struct log *log;
	int state_fd;
	struct keyring keyring;
	struct signer signer;
	struct buffer note;
	uint64_t sealed_at; /* the last checkpoint's own number */
};

static int start_signer(struct sealer *sealer, struct error *err)
{
	const struct key_source *current = &sealer->keyring.current;
	int r = keyring_start_signer(&sealer->keyring, current, &sealer->signer, err);

	if (r < 0 || !memcmp(sealer->signer.public, current->key.public, NOTE_PUBLIC_SIZE))
		return r;
	signer_stop(&sealer->signer);
	return error_set(err, EKEYREJECTED, "the signing key is no longer %s",
	                 note_key_format(&current->key).text);
}

static int publish(const struct sealer *sealer, const char *name, const char *text,
                   struct error *err)
{
	int r = file_replace(sealer->state_fd, name, text, strlen(text), 0644, true);

	return r < 0 ? error_errno(err, r, "cannot write %s", name) : 0;
}

static int sign_log(struct sealer *sealer, const struct note_key *next_key, struct error *err)
{
	const struct note_key *key = &sealer->keyring.current.key;
	struct checkpoint checkpoint = { .time_ns = clock_ns(CLOCK_REALTIME) };
	_cleanup_buffer_ struct buffer note = {};
	uint8_t signature[NOTE_SIGNATURE_SIZE];
	int r;

	memcpy(checkpoint.origin, key->name, sizeof(checkpoint.origin));
	chain_describe(log_chain(sealer->log), &checkpoint);
	checkpoint.hands_over = next_key;
	if (next_key)
		checkpoint.next_key = *next_key;
	checkpoint_format(&checkpoint, &note);
	/* A device's session may have lapsed, so a failure gets a second try with a new one. */
	if (!sealer->signer.pid || signer_sign(&sealer->signer, &note, signature, err) < 0) {
		r = start_signer(sealer, err)
		            ?: signer_sign(&sealer->signer, &note, signature, err);
		if (r < 0)
			return r;
	}
	note_add_signature(&note, key, signature);

	/* No one may see a signature over records that a power cut could take back. */
	r = log_checkpoint(sealer->log, note.data, checkpoint.time_ns, err)
	            ?: log_commit(sealer->log, err) ?: publish(sealer, LOG_CHECKPOINT_FILE, note.data, err);
	if (r < 0)
		return r;
	buffer_truncate(&sealer->note, 0);
	buffer_append(&sealer->note, note.data, note.size);
	sealer->sealed_at = checkpoint.size + 1;
	return 0;
}

/* Its first checkpoint comes before the file, or the key would seem to have signed nothing. */
static int introduce_key(struct sealer *sealer, struct error *err)
{
	_cleanup_free_ char *line =
		xasprintf("%s\n", note_key_format(&sealer->keyring.current.key).text);
	_cleanup_buffer_ struct buffer published = {};

	if (file_read(sealer->state_fd, LOG_PUBLIC_KEY_FILE, NOTE_SIZE_MAX, &published) == 0 &&
	    published.size && !strcmp(published.data, line) &&
	    faccessat(sealer->state_fd, LOG_CHECKPOINT_FILE, F_OK, 0) == 0)
		return 0;
	return sign_log(sealer, NULL, err) ?: publish(sealer, LOG_PUBLIC_KEY_FILE, line, err);
}

/* Safe to repeat, after a crash or a failure at any step. */
static int finish_hand_over(struct sealer *sealer, struct error *err)
{
	struct keyring *keyring = &sealer->keyring;
	struct keyring after = { .folder = keyring->folder, .current = keyring->next };
	int r;

	if (!key_source_exists(&keyring->next))
		return 0;
	r = sign_log(sealer, &keyring->next.key, err) ?: keyring_save(&after, err);
	if (r < 0)
		return r;
	signer_stop(&sealer->signer);
	key_source_free(&keyring->current);
	*keyring = after;
	return introduce_key(sealer, err);
}

/* Takes what `wanted` holds. Nothing changes until both keys are known to work. */
static int adopt_key(struct sealer *sealer, struct key_source *wanted, const char *actor,
                     struct error *err)
{
	_cleanup_(signer_stop) struct signer signer = SIGNER_INIT;
	struct keyring *keyring = &sealer->keyring;
	bool first = !key_source_exists(&keyring->current);
	struct key_source *place = first ? &keyring->current : &keyring->next;
	int r = key_source_exists(wanted) ? 0 : keyring_make_key(keyring, wanted, err);

	r = r ?: keyring_start_signer(keyring, wanted, &signer, err);
	if (r < 0)
		return r;
	memcpy(wanted->key.public, signer.public, NOTE_PUBLIC_SIZE);
	/* The same key in another place needs no word from the old place, which may be gone. */
	if (!first && note_key_equal(&wanted->key, &keyring->current.key))
		place = &keyring->current;
	else if (!first && !sealer->signer.pid)
		r = start_signer(sealer, err);
	r = r
	            ?: log_admin_action(sealer->log,
	                                ADMIN_ACTION(.action = first ? "create_key"
	                                                       : place == &keyring->next
	                                                               ? "rotate_key"
	                                                               : "move_key",
	                                             .actor = (char *)actor,
	                                             .subject = note_key_format(&wanted->key).text),
	                                err);
	r = r ?: log_commit(sealer->log, err);
	if (r < 0)
		return r;

	key_source_free(place);
	*place = *wanted;
	*wanted = (struct key_source){};
	if (place == &keyring->current) {
		signer_stop(&sealer->signer);
		sealer->signer = signer;
		signer = (struct signer)SIGNER_INIT;
	}
	return keyring_save(keyring, err) ?: finish_hand_over(sealer, err);
}

static void name_after_host(char name[NOTE_NAME_MAX + 1])
{
	if (gethostname(name, NOTE_NAME_MAX) < 0 || note_check_name(name, NULL) < 0)
		snprintf(name, NOTE_NAME_MAX, "corpoclaw");
}

int sealer_configure(struct sealer *sealer, const struct seal_config *config, const char *actor,
                     struct error *err)
{
	_cleanup_(key_source_free) struct key_source wanted = {};
	const struct key_source *current = &sealer->keyring.current;
	int r = finish_hand_over(sealer, err);

	if (r < 0)
		return r;
	snprintf(wanted.key.name, sizeof(wanted.key.name), "%s", config->node ?: current->key.name);
	if (!*wanted.key.name)
		name_after_host(wanted.key.name);
	wanted.uri = config->key ? xstrdup(config->key) : NULL;
	wanted.provider = config->provider ? xstrdup(config->provider) : NULL;
	if (strcmp(wanted.key.name, current->key.name) != 0 ||
	    !text_equal(wanted.uri, current->uri) ||
	    !text_equal(wanted.provider, current->provider))
		r = adopt_key(sealer, &wanted, actor, err);
	else if (!sealer->signer.pid)
		r = start_signer(sealer, err);
	return r ?: introduce_key(sealer, err);
}

int sealer_open(const char *state_dir, struct log *log, const struct seal_config *config,
                const char *actor, struct sealer **out, struct error *err)
{
	_cleanup_(sealer_closep) struct sealer *sealer = xcalloc(1, sizeof(*sealer));
	struct error cause;
	int r;

	sealer->log = log;
	sealer->signer = (struct signer)SIGNER_INIT;
	sealer->state_fd = open(state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (sealer->state_fd < 0)
		return error_errno(err, errno, "cannot open %s", state_dir);
	r = keyring_load(&sealer->keyring, state_dir, &cause)
	            ?: sealer_configure(sealer, config, actor, &cause);
	if (r < 0 && key_source_exists(&sealer->keyring.current))
		return error_set(
			err, r,
			"%s. If the log's key is lost for good, move %s away: the next key "
			"then has no earlier one to vouch for it",
			cause.message, sealer->keyring.folder);
	if (r < 0)
		return error_set(err, r, "%s", cause.message);
	*out = TAKE_PTR(sealer);
	return 0;
}

int sealer_rotate(struct sealer *sealer, const char *actor, struct error *err)
{
	_cleanup_(key_source_free) struct key_source wanted = {};
	int r = finish_hand_over(sealer, err);

	if (r < 0)
		return r;
	if (sealer->keyring.current.uri)
		return error_set(
			err, EINVAL,
			"the agent's configuration names the key; name the next one there, "
			"and reload while both exist");
	wanted.key = sealer->keyring.current.key;
	return adopt_key(sealer, &wanted, actor, err);
}

int sealer_checkpoint(struct sealer *sealer, struct error *err)
{
	if (key_source_exists(&sealer->keyring.next))
		return finish_hand_over(sealer, err);
	return sign_log(sealer, NULL, err);
}

bool sealer_is_behind(const struct sealer *sealer)
{
	return log_chain(sealer->log)->head.sequence != sealer->sealed_at;
}

const char *sealer_note(const struct sealer *sealer)
{
	return sealer->note.data ?: "";
}

const char *sealer_node(const struct sealer *sealer)
{
	return sealer->keyring.current.key.name;
}

void sealer_close(struct sealer *sealer)
{
	signer_stop(&sealer->signer);
	keyring_free(&sealer->keyring);
	buffer_free(&sealer->note);
	closep(&sealer->state_fd);
	free(sealer);
}
