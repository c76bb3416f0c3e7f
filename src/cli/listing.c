#include "cli/listing.h"

#define PAGE_MAX 1000

void listing_free(struct listing *listing)
{
    buf_free(&listing->cursor);
}

json_t *listing_fetch(struct client *client, struct listing *listing, struct error *err)
{
    auto_json *rows = json_array();
    size_t wanted = listing->first ? listing->first : SIZE_MAX;
    do {
        auto_buf path = {0};
        buf_add_text(&path, listing->path);
        client_add_query(&path, "limit",
                         PATH("%zu", MIN(wanted - json_array_size(rows), PAGE_MAX)));
        if (listing->cursor.len > 0)
            client_add_query(&path, "cursor", listing->cursor.data);
        auto_json *page = client_call(client, "GET", path.data, NULL, err);
        if (!page)
            return NULL;
        size_t i;
        json_t *row;
        json_array_foreach (json_object_get(page, listing->key), i, row) {
            if (listing->keeps && !listing->keeps(row))
                listing->hidden++;
            else
                json_array_append(rows, row);
        }
        while (listing->last && json_array_size(rows) > listing->last)
            json_array_remove(rows, 0);
        buf_clear(&listing->cursor);
        buf_add_text(&listing->cursor, json_text_at(json_object_get(page, "pagination"), "next"));
    } while (listing->cursor.len > 0 && json_array_size(rows) < wanted);
    return TAKE(rows);
}
