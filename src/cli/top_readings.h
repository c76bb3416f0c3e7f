/* What running sandboxes are using, as `sandlot top` reads, sorts and prints it. */
#pragma once

#include "cli/args.h"
#include "client/client.h"

/* Between the first two readings, since a rate needs two. */
#define TOP_FIRST_INTERVAL_MS 1000

struct top_order {
    const char *name;
    char key;
    const char *fields[2]; /* whose sum is compared, the largest first; then the name decides */
};

/* Both return NULL if there is none. A NULL name gives the default. */
const struct top_order *top_order_named(const char *name);
const struct top_order *top_order_of_key(char key);

/*
 * Returns {pool, disk, sandboxes}, and of a cluster unreachableNodes; or NULL. It has rates if
 * there is an `earlier` one.
 */
json_t *top_take_reading(struct client *client, const json_t *earlier, struct error *err);

/* Returns copies of the reading's first `limit` rows in that order. */
json_t *top_sorted_rows(const json_t *reading, const struct top_order *order, size_t limit);

/* Prints the reading's totals, and then `rows` as a table. */
void top_print(const struct args *args, const json_t *reading, const json_t *rows);
