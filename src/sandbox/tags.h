/* The index that lists find tagged sandboxes by. */
#pragma once

#include "store/page.h"
#include "store/rows.h"

/* Makes the index say what sandbox->tags does. */
int tags_index(struct db *db, const struct sandbox *sandbox, struct error *err);
int tags_forget(struct db *db, const char *sandbox_id, struct error *err);

/* Limits a list of sandboxes, whose order is set, to those with the tag "key:value". */
void tags_filter(struct page *page, const char *project_id, const char *pair);
