/* One page of a list. A cursor holds the last row's place, so a page costs the same anywhere. */
#pragma once

#include "store/db.h"

#define PAGE_FILTERS_MAX 8

struct page {
    const char *order_by; /* a column; the table's key breaks ties */
    bool ascending;
    int64_t limit;
    const char *cursor; /* NULL for the first page */

    /* To read in the order of a joined table's index: the join, and its copies of those two. */
    const char *join, *joined_order, *joined_key;

    /* Set by page_filter. */
    const char *conditions[PAGE_FILTERS_MAX];
    struct db_value values[PAGE_FILTERS_MAX];
    size_t filter_count;
};

/* `condition` has one "?", which stands for the value. */
void page_filter(struct page *page, const char *condition, struct db_value value);

/* `next` stays empty on the last page. */
int page_fetch(struct db *db, const struct db_table *table, const struct page *page,
               struct db_rows *into, struct buf *next, struct error *err);
