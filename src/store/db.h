/*
 * The metadata store: SQLite or PostgreSQL, with one writer and readers that never wait for it.
 * Rows are plain structs, described by tables. Each SQL text must run on both.
 */
#pragma once

#include "base/buf.h"
#include "base/error.h"

struct store;
struct db;

/* The code of the 503 that any call may give while PostgreSQL cannot be reached. */
#define DB_UNAVAILABLE "database_unavailable"

/*
 * Opens a file, or a postgres:// URL. Creates the tables or brings them up to date. Those of a
 * later release are refused.
 */
struct store *store_open(const char *location, struct error *err);
/* The same for a look at a store that others use: it creates and upgrades no table. */
struct store *store_inspect(const char *location, struct error *err);
void store_close(struct store **store);

/* Frees the pages and statements that it keeps. The caller holds no connection. */
void store_drop_caches(struct store *store);

/*
 * Each lends a connection until the end of the scope; an uncommitted transaction rolls back, and
 * one in which a statement failed must. A reader that runs "BEGIN" sees one moment from then on.
 */
struct db *store_read(struct store *store);
struct db *store_begin(struct store *store, struct error *err);
void db_release(struct db **db);
#define auto_db CLEANUP(db_release) struct db *

/* Writes outside the writers' turn. Each statement commits, unless "BEGIN" has been run. */
struct db *store_aside(struct store *store);
/* The same on a connection that no request can take, for a node's lease. */
struct db *store_reserved(struct store *store);

/* From now on each store_begin runs this once it has its turn, and fails if this does. */
typedef int store_guard(struct db *db, void *context, struct error *err);
void store_set_guard(struct store *store, store_guard *guard, void *context);

/* How often the database has gone from answering to DB_UNAVAILABLE. */
int64_t store_outages(const struct store *store);

/* Durable when it returns. After DB_UNAVAILABLE it may have taken effect, or not. */
int db_commit(struct db *db, struct error *err);

struct db_value {
    const char *text; /* NULL for a number */
    int64_t number;
};

struct db_values {
    const struct db_value *items;
    size_t count;
};

#define DB_TEXT(value) ((struct db_value){.text = (value)})
#define DB_INT(value) ((struct db_value){.number = (value)})
/* The values of $1, $2 and so on. */
#define DB_ARGS(...)                                                                               \
    ((struct db_values){(const struct db_value[]){__VA_ARGS__},                                    \
                        ARRAY_LEN(((const struct db_value[]){__VA_ARGS__}))})
#define DB_NO_ARGS ((struct db_values){0})

enum db_type {
    DB_NUMBER,     /* int64_t */
    DB_SHORT_TEXT, /* char[] */
    DB_LONG_TEXT,  /* char *, which the row owns */
};

struct db_column {
    const char *name;
    enum db_type type;
    size_t offset, size;
};

/* The first column is the key. */
struct db_table {
    const char *name;
    size_t row_size;
    const struct db_column *columns;
    size_t column_count;
};

void db_row_free(const struct db_table *table, void *row);

struct db_rows {
    const struct db_table *table;
    struct buf data;
    size_t count;
};

void db_rows_free(struct db_rows *rows);
#define auto_rows CLEANUP(db_rows_free) struct db_rows

static inline void *db_rows_at(const struct db_rows *rows, size_t index)
{
    return rows->data.data + index * rows->table->row_size;
}

/* `clauses` is what follows "FROM table". Returns 1 with the first row, or 0 if there is none. */
int db_get(struct db *db, const struct db_table *table, const char *clauses, struct db_values args,
           void *row, struct error *err);
int db_get_by_key(struct db *db, const struct db_table *table, const char *key, void *row,
                  struct error *err);
int db_list(struct db *db, const struct db_table *table, const char *clauses, struct db_values args,
            struct db_rows *into, struct error *err);

struct db_target {
    const struct db_table *table;
    void *row;
};

/*
 * Two rows as of one moment. `clauses` is what follows "FROM left l LEFT JOIN right r", and a right
 * row that is missing comes out empty.
 */
int db_get_joined(struct db *db, struct db_target left, struct db_target right, const char *clauses,
                  struct db_values args, struct error *err);

int db_insert(struct db *db, const struct db_table *table, const void *row, struct error *err);
int db_update(struct db *db, const struct db_table *table, const void *row, struct error *err);

/* Returns 1 if the statement yielded a row, and 0 if not. */
int db_run(struct db *db, const char *sql, struct db_values args, struct error *err);

/* The first column of the first row, or 0. */
int db_number(struct db *db, const char *sql, struct db_values args, int64_t *ret,
              struct error *err);
