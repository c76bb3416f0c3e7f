#include "store/copy.h"

#include <sqlite3.h>

#include "store/migrations.h"

#define BUSY_MS 10000

struct store_view {
    sqlite3 *handle;
};

static void handle_close(sqlite3 **handle)
{
    sqlite3_close(*handle);
}

#define auto_handle CLEANUP(handle_close) sqlite3 *

struct store_view *store_view_open(const char *path, struct error *err)
{
    auto_store_view view = NEW(struct store_view);
    /* A transaction gets its moment at its first read. */
    if (sqlite3_open_v2(path, &view->handle, SQLITE_OPEN_READWRITE, NULL) ||
        sqlite3_busy_timeout(view->handle, BUSY_MS) ||
        sqlite3_exec(view->handle, "BEGIN; SELECT 1 FROM migrations", NULL, NULL, NULL)) {
        error_set(err, 500, "internal", "read %s: %s", path, sqlite3_errmsg(view->handle));
        return NULL;
    }
    return TAKE(view);
}

void store_view_close(struct store_view **pointer)
{
    auto_free struct store_view *view = TAKE(*pointer);
    if (view)
        sqlite3_close(view->handle);
}

int store_view_save(struct store_view *view, const char *path, struct error *err)
{
    auto_handle copy = NULL;
    sqlite3_backup *job = NULL;
    if (sqlite3_open(path, &copy) ||
        !(job = sqlite3_backup_init(copy, "main", view->handle, "main")))
        return fail_internal(err, "copy the store: %s", sqlite3_errmsg(copy));
    int result = sqlite3_backup_step(job, -1);
    sqlite3_backup_finish(job);
    if (result == SQLITE_FULL)
        return fail(err, 507, "no_capacity", "the host's disk has no room for a copy of the store");
    return result == SQLITE_DONE ? 0
                                 : fail_internal(err, "copy the store: %s", sqlite3_errstr(result));
}

static void statement_drop(sqlite3_stmt **statement)
{
    sqlite3_finalize(*statement);
}

/* The query yields a row for what is wrong. Its parameter, if any, is this release's version. */
static int refuse_if(sqlite3 *handle, const char *query, struct error *err)
{
    CLEANUP(statement_drop) sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v2(handle, query, -1, &statement, NULL))
        return fail_input(err, "its store is damaged: %s", sqlite3_errmsg(handle));
    if (sqlite3_bind_parameter_count(statement) > 0)
        sqlite3_bind_int64(statement, 1, (int64_t)migration_count);
    int result = sqlite3_step(statement);
    if (result == SQLITE_ROW)
        return fail_input(err, "its store %.200s", (const char *)sqlite3_column_text(statement, 0));
    return result == SQLITE_DONE
               ? 0
               : fail_input(err, "its store is damaged: %s", sqlite3_errmsg(handle));
}

int store_vet(const char *path, struct error *err)
{
    static const char *const queries[] = {
        "SELECT 'is from a later Sandlot; upgrade this one' FROM migrations WHERE version > $1",
        /* SQLite goes by the statement that made an object, whatever its row calls it. */
        "SELECT 'has a trigger, view or table that is not Sandlot''s' FROM sqlite_master"
        " WHERE sql IS NOT NULL AND NOT (sql GLOB 'CREATE TABLE *' OR sql GLOB 'CREATE INDEX *'"
        "  OR sql GLOB 'CREATE UNIQUE INDEX *' OR sql GLOB 'CREATE VIEW stored AS *')",
        ("SELECT 'is damaged: ' || integrity_check FROM pragma_integrity_check"
         " WHERE integrity_check <> 'ok'"),
    };
    auto_handle handle = NULL;
    if (sqlite3_open_v2(path, &handle, SQLITE_OPEN_READWRITE, NULL))
        return fail_internal(err, "open %s: %s", path, sqlite3_errmsg(handle));
    sqlite3_db_config(handle, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    sqlite3_db_config(handle, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, NULL);
    sqlite3_db_config(handle, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
    sqlite3_exec(handle, "PRAGMA cell_size_check = ON", NULL, NULL, NULL);
    for (size_t i = 0; i < ARRAY_LEN(queries); i++)
        if (refuse_if(handle, queries[i], err) < 0)
            return -1;
    return 0;
}
