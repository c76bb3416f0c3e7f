/* Turns flags into the fields of a request, as their tables say. */
#pragma once

#include "base/json.h"
#include "cli/args.h"

/* `label` is what an error calls the value. */
int value_put(json_t *request, const struct flag *flag, const char *label, const char *text,
              struct error *err);

/* Puts each given flag of `table` that has a field. */
int values_put(json_t *request, const struct args *args, const struct flag *table,
               struct error *err);

/* Adds them to the query of `path` instead. */
int values_add_query(struct buf *path, const struct args *args, const struct flag *table,
                     struct error *err);

/* The member at a path such as "resources.vcpus", or NULL. */
json_t *value_at(const json_t *object, const char *field);
