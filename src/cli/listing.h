/* Collects a list of the API's, page by page. */
#pragma once

#include "cli/output.h"
#include "client/client.h"

struct listing {
    const char *path;                 /* with its filters */
    const char *key;                  /* the member of a page that holds the rows */
    bool (*keeps)(const json_t *row); /* NULL keeps all */
    const char *hidden_are;           /* a word for those that it refuses */
    size_t first, last;               /* if not 0, only so many rows from that end */
    struct buf cursor;                /* where to begin; afterwards, where the rest begins */
    size_t hidden;                    /* how many `keeps` refused */
};

void listing_free(struct listing *listing);
#define auto_listing CLEANUP(listing_free) struct listing

/* Returns the rows, or NULL. */
json_t *listing_fetch(struct client *client, struct listing *listing, struct error *err);

extern const struct flag page_flags[];

/* Fetches and prints as page_flags, --all and --json say. `listing` lacks its path and range. */
int listing_print(struct client *client, const struct args *args, struct buf *path,
                  struct listing *listing, const struct column *columns, struct error *err);
