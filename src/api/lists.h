/* What all list routes share: limit, cursor and order in, and pagination out. */
#pragma once

#include "api/call.h"
#include "store/page.h"

#define LIST_LIMIT_MAX 1000

/* The caller must then limit the page to the call's project. */
int list_begin(const struct call *call, struct page *ret, struct error *err);

typedef json_t *list_shaper(const struct core *core, const void *row);

/* Replies with {`key`: [...], pagination}. */
int list_reply(struct call *call, const struct db_table *table, const struct page *page,
               const char *key, list_shaper *shape, struct error *err);
