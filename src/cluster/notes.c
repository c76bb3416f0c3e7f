#include "cluster/notes.h"

static const struct db_column columns[] = {
    {"id", DB_SHORT_TEXT, offsetof(struct note, id), NOTE_ID_SIZE},
    {"kind", DB_SHORT_TEXT, offsetof(struct note, kind), WORD_SIZE},
    {"body", DB_LONG_TEXT, offsetof(struct note, body), sizeof(char *)},
    {"expires_at", DB_NUMBER, offsetof(struct note, expires_at), sizeof(int64_t)},
};

const struct db_table note_table = {"notes", sizeof(struct note), columns, ARRAY_LEN(columns)};

void note_free(struct note *note)
{
    db_row_free(&note_table, note);
}

int note_put(struct db *db, const char *kind, const char *id, const char *body, int64_t expires_at,
             struct error *err)
{
    return db_run(db,
                  "INSERT INTO notes (id, kind, body, expires_at) VALUES ($1, $2, $3, $4)"
                  " ON CONFLICT (id) DO UPDATE SET kind = $2, body = $3, expires_at = $4",
                  DB_ARGS(DB_TEXT(id), DB_TEXT(kind), DB_TEXT(body), DB_INT(expires_at)), err);
}

int note_get(struct db *db, const char *kind, const char *id, struct note *ret, struct error *err)
{
    return db_get(db, &note_table, "WHERE id = $1 AND kind = $2 AND expires_at > $3",
                  DB_ARGS(DB_TEXT(id), DB_TEXT(kind), DB_INT(epoch_ms())), ret, err);
}

int note_remove(struct db *db, const char *id, struct error *err)
{
    return db_run(db, "DELETE FROM notes WHERE id = $1 RETURNING 1", DB_ARGS(DB_TEXT(id)), err);
}

int notes_remove_expired(struct db *db, const char *kind, struct error *err)
{
    return db_run(db, "DELETE FROM notes WHERE kind = $1 AND expires_at <= $2",
                  DB_ARGS(DB_TEXT(kind), DB_INT(epoch_ms())), err);
}
