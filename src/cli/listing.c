#include "cli/listing.h"

#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/values.h"

#define PAGE_MAX 1000

const struct flag page_flags[] = {
    {"sort-order", 0, "ORDER", "asc or desc (desc)", "sortOrder"},
    {"limit", 0, "N", "list at most so many"},
    {"cursor", 0, "CURSOR", "go on where a list with --limit ended"},
    {0},
};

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

int listing_print(struct client *client, const struct args *args, struct buf *path,
                  struct listing *listing, const struct column *columns, struct error *err)
{
    const char *limit = args_value(args, "limit"), *cursor = args_value(args, "cursor");
    int64_t first = 0;
    if (limit && !text_to_int(limit, 1, INT32_MAX, &first))
        return fail_usage(err, "--limit needs a number from 1, not \"%s\"", limit);
    if (values_add_query(path, args, page_flags, err) < 0)
        return -1;
    listing->path = path->data;
    listing->first = (size_t)first;
    buf_add_text(&listing->cursor, cursor ? cursor : "");
    if (args_value(args, "all") || args_value(args, "status"))
        listing->keeps = NULL;
    auto_json *rows = listing_fetch(client, listing, err);
    if (!rows)
        return -1;
    print_report(args, rows, columns);
    if (listing->hidden > 0 && !args_value(args, "json") && isatty(STDOUT_FILENO))
        printf("%s(and %zu %s, which --all shows)%s\n", style(STYLE_DIM), listing->hidden,
               listing->hidden_are, style(STYLE_PLAIN));
    fflush(stdout);
    if (listing->cursor.len > 0)
        log_line("for more, add --cursor %s", listing->cursor.data);
    return 0;
}
