/* What all list routes share: limit, cursor and order in, and pagination out. */
#pragma once

#include "api/call.h"
#include "store/page.h"

/* Reads the shared parameters, and limits the list to the caller's project. */
int list_begin(const struct call *call, struct page *ret, struct error *err);

/* Replies with {`key`: [...], pagination}. */
int list_reply(struct call *call, const struct db_table *table, const struct page *page,
               const char *key, json_t *(*shape)(const void *row), struct error *err);
