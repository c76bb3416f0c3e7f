/*
 * Small things that any node may need, and that mostly do not last. Each function is one statement,
 * so it needs no turn among the writers. A note is in the clear unless its maker seals it.
 */
#pragma once

#include "core/core.h"

#define NOTE_ID_SIZE 96
#define NOTE_LASTS INT64_MAX

struct note {
    char id[NOTE_ID_SIZE];
    char kind[WORD_SIZE];
    char *body;
    int64_t expires_at;
};

extern const struct db_table note_table;

void note_free(struct note *note);
#define auto_note CLEANUP(note_free) struct note

/* Adds or replaces it. */
int note_put(struct db *db, const char *kind, const char *id, const char *body, int64_t expires_at,
             struct error *err);

/* Returns 0 if there is none, or it has expired. */
int note_get(struct db *db, const char *kind, const char *id, struct note *ret, struct error *err);

/* Returns 1 to the one caller that has removed it. */
int note_remove(struct db *db, const char *id, struct error *err);

int notes_remove_expired(struct db *db, const char *kind, struct error *err);
