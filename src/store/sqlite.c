/* One machine's store: a file in WAL mode, with one writer and readers that never wait for it. */
#include <sqlite3.h>
#include <stdatomic.h>

#include "base/thread.h"
#include "store/driver.h"
#include "store/statements.h"

#define READERS 4
#define BUSY_MS 10000

struct connection {
    struct db db;
    pthread_mutex_t lock;
    sqlite3 *handle;
    struct statements statements;
    sqlite3_stmt *current;
};

struct file_store {
    struct store store;
    struct connection writer, readers[READERS];
    atomic_uint next_reader;
};

static struct connection *connection_of(struct db *db)
{
    return (struct connection *)db;
}

static int fail_db(struct db *db, struct error *err)
{
    return fail_internal(err, "metadata store: %s", sqlite3_errmsg(connection_of(db)->handle));
}

static void finalize(void *statement)
{
    sqlite3_finalize(statement);
}

static int start(struct db *db, const char *sql, struct db_values args, struct error *err)
{
    struct connection *connection = connection_of(db);
    sqlite3_stmt *statement = statements_find(&connection->statements, sql);
    if (!statement) {
        if (sqlite3_prepare_v3(connection->handle, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement,
                               NULL))
            return fail_db(db, err);
        statements_add(&connection->statements, sql, statement, finalize);
    }

    /* To SQLite, "$2" is a name, and its place is that of its first use. */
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
    connection->current = statement;
    return 0;
}

static int next(struct db *db, struct error *err)
{
    int result = sqlite3_step(connection_of(db)->current);
    return result == SQLITE_ROW ? 1 : result == SQLITE_DONE ? 0 : fail_db(db, err);
}

static int64_t number(struct db *db, int column)
{
    return sqlite3_column_int64(connection_of(db)->current, column);
}

static const char *text(struct db *db, int column)
{
    const unsigned char *value = sqlite3_column_text(connection_of(db)->current, column);
    return value ? (const char *)value : "";
}

static void finish(struct db *db)
{
    sqlite3_reset(TAKE(connection_of(db)->current));
}

static int script(struct db *db, const char *sql, struct error *err)
{
    return sqlite3_exec(connection_of(db)->handle, sql, NULL, NULL, NULL) ? fail_db(db, err) : 0;
}

static struct db *lend(struct store *store, enum db_use use)
{
    struct file_store *file = (struct file_store *)store;
    struct connection *connection = &file->writer;
    if (use == DB_READING) {
        for (size_t i = 0; i < READERS; i++)
            if (pthread_mutex_trylock(&file->readers[i].lock) == 0)
                return &file->readers[i].db;
        connection = &file->readers[file->next_reader++ % READERS];
    }
    pthread_mutex_lock(&connection->lock);
    return &connection->db;
}

static int begin(struct db *db, struct error *err)
{
    return db_run(db, "BEGIN IMMEDIATE", DB_NO_ARGS, err);
}

static void release(struct db *db)
{
    struct connection *connection = connection_of(db);
    if (!sqlite3_get_autocommit(connection->handle))
        sqlite3_exec(connection->handle, "ROLLBACK", NULL, NULL, NULL);
    pthread_mutex_unlock(&connection->lock);
}

static int connection_open(struct connection *connection, const char *path, struct error *err)
{
    connection->db.driver = &sqlite_driver;
    pthread_mutex_init(&connection->lock, NULL);
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    if (sqlite3_open_v2(path, &connection->handle, flags, NULL))
        return fail_db(&connection->db, err);
    sqlite3_busy_timeout(connection->handle, BUSY_MS);
    return script(&connection->db, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL", err);
}

static void connection_close(struct connection *connection)
{
    statements_clear(&connection->statements);
    sqlite3_close(connection->handle);
}

static int open_file(const char *path, struct store **ret, struct error *err)
{
    /* Or it counts each allocation under one lock. Once a store is open, this changes nothing. */
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    struct file_store *file = NEW(struct file_store);
    file->store.driver = &sqlite_driver;
    *ret = &file->store;
    int result = connection_open(&file->writer, path, err);
    for (size_t i = 0; i < READERS && result == 0; i++)
        result = connection_open(&file->readers[i], path, err);
    return result;
}

static void close_file(struct store *store)
{
    struct file_store *file = (struct file_store *)store;
    for (size_t i = 0; i < READERS; i++)
        connection_close(&file->readers[i]);
    connection_close(&file->writer);
    free(file);
}

static void connection_drop_cache(struct connection *connection)
{
    HOLD(&connection->lock);
    statements_clear(&connection->statements);
    sqlite3_db_release_memory(connection->handle);
}

static void drop_caches(struct store *store)
{
    struct file_store *file = (struct file_store *)store;
    for (size_t i = 0; i < READERS; i++)
        connection_drop_cache(&file->readers[i]);
    connection_drop_cache(&file->writer);
}

const struct db_driver sqlite_driver = {
    .open = open_file,
    .close = close_file,
    .drop_caches = drop_caches,
    .lend = lend,
    .begin = begin,
    .release = release,
    .script = script,
    .start = start,
    .next = next,
    .number = number,
    .text = text,
    .finish = finish,
};
