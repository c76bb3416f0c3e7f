#include "api/lists.h"

#include "base/text.h"

#define LIMIT_DEFAULT 20

int list_begin(const struct call *call, struct page *ret, struct error *err)
{
    const char *order = call_query(call, "sortOrder");
    *ret = (struct page){
        .order_by = "created_at",
        .ascending = order && text_equal(order, "asc"),
        .limit = LIMIT_DEFAULT,
        .cursor = call_query(call, "cursor"),
    };
    if (call_query_int(call, "limit", 1, LIST_LIMIT_MAX, &ret->limit, err) < 0)
        return -1;
    if (order && !ret->ascending && !text_equal(order, "desc"))
        return fail_input(err, "sortOrder must be asc or desc");
    return 0;
}

int list_reply(struct call *call, const struct db_table *table, const struct page *page,
               const char *key, list_shaper *shape, struct error *err)
{
    auto_rows rows = {0};
    auto_buf next = {0};
    auto_db db = store_read(call->core->store);
    if (page_fetch(db, table, page, &rows, &next, err) < 0)
        return -1;
    db_release(&db);

    json_t *items = json_array();
    for (size_t i = 0; i < rows.count; i++)
        json_array_append_new(items, shape(call->core, db_rows_at(&rows, i)));
    return call_reply(call, JSON("{so s{si ss?}}", key, items, "pagination", "count",
                                 (int)rows.count, "next", next.data));
}
