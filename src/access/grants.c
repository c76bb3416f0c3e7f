#include "access/grants.h"

#include "base/text.h"
#include "cluster/notes.h"

/* A note's kind is the secret's prefix, its id the digest, and its body the token's id. */

int grants_add(const struct core *core, const char *prefix, const struct sign_in *grant,
               const char *token_id, struct error *err)
{
    static const char make_room[] =
        "DELETE FROM notes WHERE kind = $1 AND body = $2 AND id NOT IN"
        " (SELECT id FROM notes WHERE kind = $1 AND body = $2 ORDER BY expires_at DESC LIMIT $3)";
    auto_db db = store_aside(core->store);
    if (db_run(db, make_room,
               DB_ARGS(DB_TEXT(prefix), DB_TEXT(token_id), DB_INT(GRANTS_PER_TOKEN - 1)), err) < 0)
        return -1;
    return note_put(db, prefix, digest_of(bytes_of_text(grant->secret)).hex, token_id,
                    grant->expires_at, err);
}

int grants_find(const struct core *core, const char *prefix, const char *secret, bool spends,
                char ret_token_id[ID_SIZE], struct error *err)
{
    auto_note note = {0};
    auto_db db = spends ? store_aside(core->store) : store_read(core->store);
    int found = note_get(db, prefix, digest_of(bytes_of_text(secret)).hex, &note, err);
    if (found <= 0)
        return found;
    text_copy(ret_token_id, ID_SIZE, note.body);
    return spends ? note_remove(db, note.id, err) : 1;
}

int grants_chore(const struct core *core, struct error *err)
{
    auto_db db = store_aside(core->store);
    if (notes_remove_expired(db, SIGN_IN_CODE_PREFIX, err) < 0)
        return -1;
    return notes_remove_expired(db, SIGN_IN_PREFIX, err);
}
