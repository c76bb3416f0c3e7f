/* What db.c needs of a database. A driver's own store and db begin with these. */
#pragma once

#include "store/db.h"

struct store {
    const struct db_driver *driver;
    store_guard *_Atomic guard;
    void *guard_context;
    _Atomic int64_t outages;
};

struct db {
    const struct db_driver *driver;
};

enum db_use {
    DB_READING,
    DB_WRITING,
    DB_ASIDE,
    DB_RESERVED,
    DB_USE_COUNT
};

struct db_driver {
    /* May return a store beside an error, for `close`. */
    int (*open)(const char *location, struct store **ret, struct error *err);
    void (*close)(struct store *store);
    void (*drop_caches)(struct store *store); /* may be NULL */

    struct db *(*lend)(struct store *store, enum db_use use);
    /* Returns once this is the only writer. */
    int (*begin)(struct db *db, struct error *err);
    void (*release)(struct db *db);

    /* Runs several statements that change the schema. */
    int (*script)(struct db *db, const char *sql, struct error *err);

    /* A db has one statement at a time. `next` returns 1 for a row, which the other two read. */
    int (*start)(struct db *db, const char *sql, struct db_values args, struct error *err);
    int (*next)(struct db *db, struct error *err);
    int64_t (*number)(struct db *db, int column);
    const char *(*text)(struct db *db, int column);
    void (*finish)(struct db *db);
};

extern const struct db_driver sqlite_driver, postgres_driver;
