#include "store/transfer.h"

#include <inttypes.h>

#include "base/file.h"
#include "base/text.h"
#include "store/rows.h"

#define BATCH_ROWS 100

struct part {
    char name[NAME_SIZE];
    char type[WORD_SIZE];
};

static const struct db_column part_columns[] = {
    {"name", DB_SHORT_TEXT, offsetof(struct part, name), NAME_SIZE},
    {"type", DB_SHORT_TEXT, offsetof(struct part, type), WORD_SIZE},
};

static const struct db_table parts_of_store = {"sqlite_master", sizeof(struct part), part_columns,
                                               ARRAY_LEN(part_columns)};
static const struct db_table parts_of_table = {"pragma_table_info($1)", sizeof(struct part),
                                               part_columns, ARRAY_LEN(part_columns)};

static int count_rows(struct db *db, const char *table, int64_t *ret, struct error *err)
{
    return db_number(db, PATH("SELECT COUNT(*) FROM %s", table), DB_NO_ARGS, ret, err);
}

/* A row of any table is an array of these. */
union cell {
    int64_t number;
    char *text;
};

/* The first cell of each row is its rowid, which is not inserted. */
static int insert_batch(struct db *to, const struct db_rows *rows, struct error *err)
{
    const struct db_table *table = rows->table;
    auto_buf sql = {0};
    buf_printf(&sql, "INSERT INTO %s", table->name);
    for (size_t i = 1; i < table->column_count; i++)
        buf_printf(&sql, "%s%s", i > 1 ? ", " : " (", table->columns[i].name);

    size_t count = 0;
    auto_free struct db_value *values =
        must(calloc(rows->count * table->column_count, sizeof *values));
    for (size_t row = 0; row < rows->count; row++) {
        const union cell *cells = db_rows_at(rows, row);
        for (size_t i = 1; i < table->column_count; i++) {
            bool is_number = table->columns[i].type == DB_NUMBER;
            values[count++] = is_number ? DB_INT(cells[i].number) : DB_TEXT(cells[i].text);
            buf_printf(&sql, "%s$%zu", i > 1 ? ", " : row > 0 ? "), (" : ") VALUES (", count);
        }
    }
    buf_add_text(&sql, ")");
    return db_run(to, sql.data, (struct db_values){values, count}, err);
}

static int copy_rows(struct db *from, struct db *to, const struct db_table *table,
                     struct error *err)
{
    for (int64_t last = INT64_MIN;;) {
        auto_rows rows = {0};
        if (db_list(from, table, "WHERE rowid > $1 ORDER BY rowid LIMIT $2",
                    DB_ARGS(DB_INT(last), DB_INT(BATCH_ROWS)), &rows, err) < 0)
            return -1;
        if (rows.count == 0)
            return 0;
        if (insert_batch(to, &rows, err) < 0)
            return -1;
        last = ((const union cell *)db_rows_at(&rows, rows.count - 1))->number;
    }
}

/* By the store's own catalog, so that no table or column can be forgotten. */
static int copy_table(struct db *from, struct db *to, const char *name, struct error *err)
{
    auto_rows parts = {0};
    if (db_list(from, &parts_of_table, "", DB_ARGS(DB_TEXT(name)), &parts, err) < 0)
        return -1;
    size_t count = parts.count + 1;
    auto_free struct db_column *columns = must(calloc(count, sizeof *columns));
    columns[0] = (struct db_column){"rowid", DB_NUMBER};
    for (size_t i = 1; i < count; i++) {
        const struct part *part = db_rows_at(&parts, i - 1);
        enum db_type type = text_equal(part->type, "TEXT") ? DB_LONG_TEXT : DB_NUMBER;
        columns[i] = (struct db_column){part->name, type, i * sizeof(union cell)};
    }
    return copy_rows(from, to, &(struct db_table){name, count * sizeof(union cell), columns, count},
                     err);
}

int store_transfer(struct db *from, struct db *to, int64_t *ret_rows, struct error *err)
{
    auto_rows tables = {0};
    if (db_list(from, &parts_of_store,
                "WHERE type = 'table' AND name <> 'migrations' AND name NOT GLOB 'sqlite_*'",
                DB_NO_ARGS, &tables, err) < 0)
        return -1;
    *ret_rows = 0;
    for (size_t i = 0; i < tables.count; i++) {
        const char *name = ((const struct part *)db_rows_at(&tables, i))->name;
        int64_t wanted, found;
        if (count_rows(to, name, &found, err) < 0)
            return -1;
        if (found > 0)
            return fail(err, 409, "conflict", "the database is not empty: it has %s", name);
        if (copy_table(from, to, name, err) < 0 || count_rows(from, name, &wanted, err) < 0 ||
            count_rows(to, name, &found, err) < 0)
            return fail_context(err, "copy %s", name);
        if (found != wanted)
            return fail_internal(err, "%" PRId64 " of %" PRId64 " rows of %s arrived", found,
                                 wanted, name);
        *ret_rows += found;
    }
    return 0;
}
