#include "store/db.h"

#include "base/text.h"
#include "store/driver.h"
#include "store/migrations.h"

/* A statement is its db, from `start` until the end of the scope. */
static void statement_finish(struct db **statement)
{
    if (*statement)
        (*statement)->driver->finish(*statement);
}

#define auto_statement CLEANUP(statement_finish) struct db *

static struct db *start(struct db *db, const char *sql, struct db_values args, struct error *err)
{
    return db->driver->start(db, sql, args, err) < 0 ? NULL : db;
}

static int step(struct db *statement, struct error *err)
{
    return statement ? statement->driver->next(statement, err) : -1;
}

int db_run(struct db *db, const char *sql, struct db_values args, struct error *err)
{
    auto_statement statement = start(db, sql, args, err);
    return step(statement, err);
}

int db_number(struct db *db, const char *sql, struct db_values args, int64_t *ret,
              struct error *err)
{
    auto_statement statement = start(db, sql, args, err);
    int found = step(statement, err);
    *ret = found > 0 ? db->driver->number(db, 0) : 0;
    return MIN(found, 0);
}

static void add_column_names(const struct db_table *table, const char *prefix, struct buf *sql)
{
    for (size_t i = 0; i < table->column_count; i++) {
        buf_add_text(sql, i > 0 ? ", " : "");
        buf_add_text(sql, prefix);
        buf_add_text(sql, table->columns[i].name);
    }
}

static struct db *start_select(struct db *db, const struct db_table *table, const char *clauses,
                               struct db_values args, struct error *err)
{
    auto_buf sql = {0};
    buf_add_text(&sql, "SELECT ");
    add_column_names(table, "", &sql);
    buf_printf(&sql, " FROM %s %s", table->name, clauses);
    return start(db, sql.data, args, err);
}

static void scan_row(struct db *statement, size_t first, const struct db_table *table, void *row)
{
    memset(row, 0, table->row_size);
    for (int i = (int)first; i < (int)(first + table->column_count); i++) {
        const struct db_column *column = &table->columns[(size_t)i - first];
        void *field = (char *)row + column->offset;
        if (column->type == DB_NUMBER) {
            *(int64_t *)field = statement->driver->number(statement, i);
            continue;
        }
        const char *text = statement->driver->text(statement, i);
        if (column->type == DB_SHORT_TEXT)
            text_copy(field, column->size, text);
        else
            *(char **)field = must(strdup(text));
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

/* The statement's arguments may lie in the row. */
static void replace_row(struct db *statement, size_t first, const struct db_table *table, void *row)
{
    auto_free void *scanned = must(malloc(table->row_size));
    scan_row(statement, first, table, scanned);
    db_row_free(table, row);
    memcpy(row, scanned, table->row_size);
}

int db_get(struct db *db, const struct db_table *table, const char *clauses, struct db_values args,
           void *row, struct error *err)
{
    auto_statement statement = start_select(db, table, clauses, args, err);
    int found = step(statement, err);
    if (found > 0)
        replace_row(statement, 0, table, row);
    return found;
}

int db_get_joined(struct db *db, struct db_target left, struct db_target right, const char *clauses,
                  struct db_values args, struct error *err)
{
    auto_buf sql = {0};
    buf_add_text(&sql, "SELECT ");
    add_column_names(left.table, "l.", &sql);
    buf_add_text(&sql, ", ");
    add_column_names(right.table, "r.", &sql);
    buf_printf(&sql, " FROM %s l LEFT JOIN %s r %s", left.table->name, right.table->name, clauses);
    auto_statement statement = start(db, sql.data, args, err);
    int found = step(statement, err);
    if (found > 0) {
        replace_row(statement, 0, left.table, left.row);
        replace_row(statement, left.table->column_count, right.table, right.row);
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
    auto_statement statement = start_select(db, table, clauses, args, err);
    into->table = table;
    int found;
    while ((found = step(statement, err)) > 0) {
        scan_row(statement, 0, table, buf_reserve(&into->data, table->row_size));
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
    add_column_names(table, "", &sql);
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
    return store->driver->lend(store, DB_READING);
}

struct db *store_aside(struct store *store)
{
    return store->driver->lend(store, DB_ASIDE);
}

struct db *store_reserved(struct store *store)
{
    return store->driver->lend(store, DB_RESERVED);
}

void store_set_guard(struct store *store, store_guard *guard, void *context)
{
    store->guard_context = context;
    store->guard = guard;
}

int64_t store_outages(const struct store *store)
{
    return store->outages;
}

struct db *store_begin(struct store *store, struct error *err)
{
    auto_db db = store->driver->lend(store, DB_WRITING);
    if (db->driver->begin(db, err) < 0)
        return NULL;
    store_guard *guard = store->guard;
    return guard && guard(db, store->guard_context, err) < 0 ? NULL : TAKE(db);
}

int db_commit(struct db *db, struct error *err)
{
    return db_run(db, "COMMIT", DB_NO_ARGS, err);
}

void db_release(struct db **pointer)
{
    struct db *db = TAKE(*pointer);
    if (db)
        db->driver->release(db);
}

static int migrate(struct store *store, struct error *err)
{
    auto_db db = store_begin(store, err);
    if (!db || db->driver->script(
                   db, "CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)", err))
        return -1;
    static const char applied[] = "SELECT 1 FROM migrations WHERE version >= $1";
    int later = db_run(db, applied, DB_ARGS(DB_INT((int64_t)migration_count + 1)), err);
    if (later != 0)
        return later < 0 ? -1 : fail_internal(err, "it was written by a later Sandlot");

    for (size_t i = 0; i < migration_count; i++) {
        struct db_values version = DB_ARGS(DB_INT((int64_t)i + 1));
        int done = db_run(db, applied, version, err);
        if (done < 0 ||
            (!done && (db->driver->script(db, migrations[i], err) < 0 ||
                       db_run(db, "INSERT INTO migrations VALUES ($1)", version, err) < 0)))
            return -1;
    }
    return db_commit(db, err);
}

static int reach(struct store *store, struct error *err)
{
    auto_db db = store_read(store);
    return db_run(db, "SELECT 1", DB_NO_ARGS, err);
}

static struct store *open_and(int (*first)(struct store *store, struct error *err),
                              const char *location, struct error *err)
{
    bool is_url = text_after(location, "postgres://") || text_after(location, "postgresql://");
    const struct db_driver *driver = is_url ? &postgres_driver : &sqlite_driver;
    CLEANUP(store_close) struct store *store = NULL;
    if (driver->open(location, &store, err) < 0 || first(store, err) < 0) {
        error_prefix(err, "open %s", is_url ? "the database" : location);
        return NULL;
    }
    return TAKE(store);
}

struct store *store_open(const char *location, struct error *err)
{
    return open_and(migrate, location, err);
}

struct store *store_inspect(const char *location, struct error *err)
{
    return open_and(reach, location, err);
}

void store_drop_caches(struct store *store)
{
    if (store->driver->drop_caches)
        store->driver->drop_caches(store);
}

void store_close(struct store **pointer)
{
    struct store *store = TAKE(*pointer);
    if (store)
        store->driver->close(store);
}
