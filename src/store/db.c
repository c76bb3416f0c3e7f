#include "store/db.h"

#include <sqlite3.h>
#include <stdatomic.h>

#include "base/text.h"
#include "base/thread.h"
#include "store/migrations.h"

#define READERS 4

/* Statements are cached by their text, which never holds a value. */
struct statement {
    struct statement *next;
    sqlite3_stmt *prepared;
};

struct db {
    pthread_mutex_t lock;
    sqlite3 *handle;
    struct statement *statements;
};

struct store {
    struct db writer, readers[READERS];
    atomic_uint next_reader;
};

static int fail_db(struct db *db, struct error *err)
{
    return fail_internal(err, "metadata store: %s", sqlite3_errmsg(db->handle));
}

static void statement_reset(sqlite3_stmt **statement)
{
    sqlite3_reset(*statement);
}

#define auto_statement CLEANUP(statement_reset) sqlite3_stmt *

static sqlite3_stmt *prepare(struct db *db, const char *sql, struct db_values args,
                             struct error *err)
{
    struct statement *cached = db->statements;
    while (cached && !text_equal(sqlite3_sql(cached->prepared), sql))
        cached = cached->next;
    if (!cached) {
        sqlite3_stmt *prepared;
        if (sqlite3_prepare_v3(db->handle, sql, -1, SQLITE_PREPARE_PERSISTENT, &prepared, NULL)) {
            fail_db(db, err);
            return NULL;
        }
        cached = NEW(struct statement);
        *cached = (struct statement){db->statements, prepared};
        db->statements = cached;
    }

    /* To SQLite, "$2" is a name, and its place is that of its first use. */
    sqlite3_stmt *statement = cached->prepared;
    for (int i = 1; i <= sqlite3_bind_parameter_count(statement); i++) {
        size_t number = strtoul(sqlite3_bind_parameter_name(statement, i) + 1, NULL, 10);
        if (number < 1 || number > args.count)
            abort();
        const struct db_value *value = &args.items[number - 1];
        if (value->text)
            sqlite3_bind_text(statement, i, value->text, -1, SQLITE_STATIC);
        else
            sqlite3_bind_int64(statement, i, value->number);
    }
    return statement;
}

static int step(struct db *db, sqlite3_stmt *statement, struct error *err)
{
    if (!statement)
        return -1;
    int result = sqlite3_step(statement);
    return result == SQLITE_ROW ? 1 : result == SQLITE_DONE ? 0 : fail_db(db, err);
}

int db_run(struct db *db, const char *sql, struct db_values args, struct error *err)
{
    auto_statement statement = prepare(db, sql, args, err);
    return step(db, statement, err);
}

int db_number(struct db *db, const char *sql, struct db_values args, int64_t *ret,
              struct error *err)
{
    auto_statement statement = prepare(db, sql, args, err);
    int found = step(db, statement, err);
    *ret = found > 0 ? sqlite3_column_int64(statement, 0) : 0;
    return MIN(found, 0);
}

static void add_column_names(const struct db_table *table, struct buf *sql)
{
    for (size_t i = 0; i < table->column_count; i++) {
        buf_add_text(sql, i > 0 ? ", " : "");
        buf_add_text(sql, table->columns[i].name);
    }
}

static sqlite3_stmt *prepare_select(struct db *db, const struct db_table *table,
                                    const char *clauses, struct db_values args, struct error *err)
{
    auto_buf sql = {0};
    buf_add_text(&sql, "SELECT ");
    add_column_names(table, &sql);
    buf_printf(&sql, " FROM %s %s", table->name, clauses);
    return prepare(db, sql.data, args, err);
}

static void scan_row(sqlite3_stmt *statement, const struct db_table *table, void *row)
{
    memset(row, 0, table->row_size);
    for (int i = 0; i < (int)table->column_count; i++) {
        const struct db_column *column = &table->columns[i];
        void *field = (char *)row + column->offset;
        if (column->type == DB_NUMBER) {
            *(int64_t *)field = sqlite3_column_int64(statement, i);
            continue;
        }
        const char *text = (const char *)sqlite3_column_text(statement, i);
        if (column->type == DB_SHORT_TEXT)
            text_copy(field, column->size, text ? text : "");
        else
            *(char **)field = must(strdup(text ? text : ""));
    }
}

void db_row_free(const struct db_table *table, void *row)
{
    for (size_t i = 0; i < table->column_count; i++)
        if (table->columns[i].type == DB_LONG_TEXT)
            free(*(char **)((char *)row + table->columns[i].offset));
    memset(row, 0, table->row_size);
}

void db_rows_free(struct db_rows *rows)
{
    while (rows->count > 0)
        db_row_free(rows->table, db_rows_at(rows, --rows->count));
    buf_free(&rows->data);
}

int db_get(struct db *db, const struct db_table *table, const char *clauses, struct db_values args,
           void *row, struct error *err)
{
    auto_statement statement = prepare_select(db, table, clauses, args, err);
    int found = step(db, statement, err);
    if (found > 0) {
        /* The arguments may lie in the row that is being replaced. */
        auto_free void *scanned = must(malloc(table->row_size));
        scan_row(statement, table, scanned);
        db_row_free(table, row);
        memcpy(row, scanned, table->row_size);
    }
    return found;
}

int db_get_by_key(struct db *db, const struct db_table *table, const char *key, void *row,
                  struct error *err)
{
    auto_buf clauses = {0};
    buf_printf(&clauses, "WHERE %s = $1", table->columns[0].name);
    return db_get(db, table, clauses.data, DB_ARGS(DB_TEXT(key)), row, err);
}

int db_list(struct db *db, const struct db_table *table, const char *clauses, struct db_values args,
            struct db_rows *into, struct error *err)
{
    auto_statement statement = prepare_select(db, table, clauses, args, err);
    into->table = table;
    int found;
    while ((found = step(db, statement, err)) > 0) {
        scan_row(statement, table, buf_reserve(&into->data, table->row_size));
        buf_grew(&into->data, table->row_size);
        into->count++;
    }
    return found;
}

static int run_with_row(struct db *db, const char *sql, const struct db_table *table,
                        const void *row, struct error *err)
{
    auto_free struct db_value *values = must(calloc(table->column_count, sizeof *values));
    for (size_t i = 0; i < table->column_count; i++) {
        const void *field = (const char *)row + table->columns[i].offset;
        if (table->columns[i].type == DB_NUMBER)
            values[i].number = *(const int64_t *)field;
        else if (table->columns[i].type == DB_SHORT_TEXT)
            values[i].text = field;
        else
            values[i].text = *(char *const *)field ? *(char *const *)field : "";
    }
    return db_run(db, sql, (struct db_values){values, table->column_count}, err);
}

int db_insert(struct db *db, const struct db_table *table, const void *row, struct error *err)
{
    auto_buf sql = {0};
    buf_printf(&sql, "INSERT INTO %s (", table->name);
    add_column_names(table, &sql);
    for (size_t i = 0; i < table->column_count; i++)
        buf_printf(&sql, "%s$%zu", i > 0 ? ", " : ") VALUES (", i + 1);
    buf_add_text(&sql, ")");
    return run_with_row(db, sql.data, table, row, err);
}

int db_update(struct db *db, const struct db_table *table, const void *row, struct error *err)
{
    auto_buf sql = {0};
    buf_printf(&sql, "UPDATE %s SET ", table->name);
    for (size_t i = 1; i < table->column_count; i++)
        buf_printf(&sql, "%s%s = $%zu", i > 1 ? ", " : "", table->columns[i].name, i + 1);
    buf_printf(&sql, " WHERE %s = $1", table->columns[0].name);
    return run_with_row(db, sql.data, table, row, err);
}

struct db *store_read(struct store *store)
{
    for (size_t i = 0; i < READERS; i++)
        if (pthread_mutex_trylock(&store->readers[i].lock) == 0)
            return &store->readers[i];
    struct db *db = &store->readers[store->next_reader++ % READERS];
    pthread_mutex_lock(&db->lock);
    return db;
}

struct db *store_begin(struct store *store, struct error *err)
{
    pthread_mutex_lock(&store->writer.lock);
    auto_db db = &store->writer;
    return db_run(db, "BEGIN IMMEDIATE", DB_NO_ARGS, err) < 0 ? NULL : TAKE(db);
}

int db_commit(struct db *db, struct error *err)
{
    return db_run(db, "COMMIT", DB_NO_ARGS, err);
}

void db_release(struct db **pointer)
{
    struct db *db = TAKE(*pointer);
    if (!db)
        return;
    if (!sqlite3_get_autocommit(db->handle))
        sqlite3_exec(db->handle, "ROLLBACK", NULL, NULL, NULL);
    pthread_mutex_unlock(&db->lock);
}

static int run_script(struct db *db, const char *sql, struct error *err)
{
    return sqlite3_exec(db->handle, sql, NULL, NULL, NULL) ? fail_db(db, err) : 0;
}

static int migrate(struct store *store, struct error *err)
{
    auto_db db = store_begin(store, err);
    if (!db ||
        run_script(db, "CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)", err))
        return -1;
    static const char applied[] = "SELECT 1 FROM migrations WHERE version >= $1";
    int later = db_run(db, applied, DB_ARGS(DB_INT((int64_t)migration_count + 1)), err);
    if (later != 0)
        return later < 0 ? -1 : fail_internal(err, "it was written by a later Sandlot");

    for (size_t i = 0; i < migration_count; i++) {
        struct db_values version = DB_ARGS(DB_INT((int64_t)i + 1));
        int done = db_run(db, applied, version, err);
        if (done < 0 ||
            (!done && (run_script(db, migrations[i], err) < 0 ||
                       db_run(db, "INSERT INTO migrations VALUES ($1)", version, err) < 0)))
            return -1;
    }
    return db_commit(db, err);
}

static int db_open(struct db *db, const char *path, struct error *err)
{
    pthread_mutex_init(&db->lock, NULL);
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    if (sqlite3_open_v2(path, &db->handle, flags, NULL))
        return fail_db(db, err);
    sqlite3_busy_timeout(db->handle, 10000);
    return run_script(db, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL", err);
}

static void db_close(struct db *db)
{
    while (db->statements) {
        struct statement *statement = db->statements;
        db->statements = statement->next;
        sqlite3_finalize(statement->prepared);
        free(statement);
    }
    sqlite3_close(db->handle);
}

struct store *store_open(const char *path, struct error *err)
{
    CLEANUP(store_close) struct store *store = NEW(struct store);
    int result = db_open(&store->writer, path, err) < 0 ? -1 : migrate(store, err);
    for (size_t i = 0; i < READERS && result == 0; i++)
        result = db_open(&store->readers[i], path, err);
    if (result < 0) {
        error_prefix(err, "open %s", path);
        return NULL;
    }
    return TAKE(store);
}

void store_close(struct store **pointer)
{
    struct store *store = TAKE(*pointer);
    if (!store)
        return;
    for (size_t i = 0; i < READERS; i++)
        db_close(&store->readers[i]);
    db_close(&store->writer);
    free(store);
}
