#include "store/page.h"

#include <inttypes.h>

#include "base/text.h"

void page_filter(struct page *page, const char *condition, struct db_value value)
{
    if (page->filter_count == PAGE_FILTERS_MAX)
        abort();
    page->conditions[page->filter_count] = condition;
    page->values[page->filter_count++] = value;
}

static const struct db_column *column_named(const struct db_table *table, const char *name)
{
    for (size_t i = 0; i < table->column_count; i++)
        if (text_equal(table->columns[i].name, name))
            return &table->columns[i];
    abort();
}

/* A cursor is "column.key.value". */
static void write_cursor(const struct db_table *table, const struct db_column *order,
                         const char *row, struct buf *out)
{
    buf_printf(out, "%s.%s.", order->name, row + table->columns[0].offset);
    if (order->type == DB_NUMBER)
        buf_printf(out, "%" PRId64, *(const int64_t *)(row + order->offset));
    else
        buf_add_text(out, row + order->offset);
}

static bool read_cursor(char *cursor, const struct db_column *order, struct db_value ret[2])
{
    const char *column = strsep(&cursor, "."), *key = strsep(&cursor, ".");
    if (!cursor || !text_equal(column, order->name))
        return false;
    ret[0] = order->type == DB_NUMBER ? DB_INT(0) : DB_TEXT(cursor);
    ret[1] = DB_TEXT(key);
    return order->type != DB_NUMBER || text_to_int(cursor, 0, INT64_MAX, &ret[0].number);
}

int page_fetch(struct db *db, const struct db_table *table, const struct page *page,
               struct db_rows *into, struct buf *next, struct error *err)
{
    const struct db_column *order = column_named(table, page->order_by);
    const char *by = page->joined_order ? page->joined_order : order->name;
    const char *key = page->joined_order ? page->joined_key : table->columns[0].name;
    const char *direction = page->ascending ? "ASC" : "DESC";
    struct db_value values[PAGE_FILTERS_MAX + 3];
    size_t count = 0;
    auto_buf clauses = {0};
    buf_printf(&clauses, "%s WHERE 1 = 1", page->join ? page->join : "");
    for (; count < page->filter_count; count++) {
        const char *condition = page->conditions[count], *mark = strchr(condition, '?');
        buf_printf(&clauses, " AND %.*s$%zu%s", (int)(mark - condition), condition, count + 1,
                   mark + 1);
        values[count] = page->values[count];
    }
    auto_free char *cursor = page->cursor ? must(strdup(page->cursor)) : NULL;
    if (cursor) {
        if (!read_cursor(cursor, order, &values[count]))
            return fail_input(err, "cursor is not from this list");
        buf_printf(&clauses, " AND (%s, %s) %c ($%zu, $%zu)", by, key, page->ascending ? '>' : '<',
                   count + 1, count + 2);
        count += 2;
    }
    values[count++] = DB_INT(page->limit + 1);
    buf_printf(&clauses, " ORDER BY %s %s, %s %s LIMIT $%zu", by, direction, key, direction, count);

    if (db_list(db, table, clauses.data, (struct db_values){values, count}, into, err) < 0)
        return -1;
    if (into->count > (size_t)page->limit) {
        db_row_free(table, db_rows_at(into, --into->count));
        write_cursor(table, order, db_rows_at(into, into->count - 1), next);
    }
    return 0;
}
