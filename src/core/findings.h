/* A query whose rows belong to no table. */
#pragma once

#include "base/json.h"
#include "core/core.h"

/* The query's four columns. */
struct finding {
    char *kind, *name, *detail;
    int64_t number;
};

/* Lists `struct finding`s. */
int findings_list(struct core *core, const char *query, struct db_values args, struct db_rows *into,
                  struct error *err);
