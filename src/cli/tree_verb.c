/* A sandbox's line of snapshots, newest first, with the branches that leave it. */
#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/connection.h"
#include "cli/output.h"
#include "cli/sandboxes.h"
#include "cli/values.h"

/* Branches of branches are drawn only so far to the right. */
#define LEAD_MAX 16

static const struct flag tree_flags[] = {
    {"limit", 0, "N", "go at most so far each way (10)", "limit", VALUE_NUMBER},
    {"cursor", 0, "SNAPSHOT", "go on where a tree ended"},
    {"sort-order", 0, "ORDER", "from there, desc goes to ancestors and asc to descendants (desc)"},
    {0},
};

static json_t *fetch(struct client *client, const struct args *args, const char *from,
                     const char *order, struct error *err)
{
    auto_buf path = {0};
    buf_add_text(&path, "/v2/sandboxes/snapshots/tree");
    client_add_query(&path, "snapshotId", from);
    client_add_query(&path, "sortOrder", order);
    if (!args_value(args, "limit"))
        client_add_query(&path, "limit", "10");
    if (values_add_query(&path, args, tree_flags, err) < 0)
        return NULL;
    json_t *page = client_call(client, "GET", path.data, NULL, err);
    const char *next = json_string_value(value_at(page, "pagination.next"));
    if (next)
        log_line("for more, add --sort-order %s --cursor %s", order, next);
    return page;
}

static void print_snapshot(const char *lead, char mark, const json_t *snapshot, const char *current)
{
    auto_buf line = {0};
    const char *id = json_text_at(snapshot, "id"), *status = json_text_at(snapshot, "status");
    buf_printf(&line, "%s%c %s  ", lead, mark, id);
    cell_format(CELL_DATE, json_object_get(snapshot, "createdAt"), &line);
    if (!text_equal(status, "created"))
        buf_printf(&line, "  %s", status);
    if (text_equal(id, current))
        buf_add_text(&line, "  (current)");
    print_line(line.data);
}

/* Keeps `nodes` newest first, provided that descendants are added before ancestors. */
static int add_page(struct client *client, const struct args *args, const char *from,
                    const char *order, json_t *nodes, struct error *err)
{
    auto_json *page = fetch(client, args, from, order, err);
    bool ascends = text_equal(order, "asc");
    if (!ascends && !args_value(args, "cursor"))
        json_array_append(nodes, json_object_get(page, "anchor"));
    size_t i;
    json_t *node;
    json_array_foreach (json_object_get(page, "snapshots"), i, node)
        json_array_insert(nodes, ascends ? 0 : json_array_size(nodes), node);
    return page ? 0 : -1;
}

/* The API gives one line of descent at a time, so each branch is asked for in turn. */
static int print_line_of(struct client *client, const struct args *args, const json_t *nodes,
                         const char *lead, const char *current, struct error *err)
{
    const char *inner = PATH("%s| ", lead);
    size_t i;
    json_t *node;
    json_array_foreach (nodes, i, node) {
        print_snapshot(lead, *lead ? 'o' : '*', json_object_get(node, "snapshot"), current);
        const json_t *siblings = json_object_get(node, "siblings");
        size_t shown = strlen(lead) < LEAD_MAX ? json_array_size(siblings) : 0;
        for (size_t k = 0; k < shown; k++) {
            const json_t *sibling = json_array_get(siblings, k);
            auto_json *later = json_array();
            if (add_page(client, args, json_text_at(sibling, "id"), "asc", later, err) < 0 ||
                print_line_of(client, args, later, PATH("%s| ", inner), current, err) < 0)
                return -1;
            print_snapshot(inner, 'o', sibling, current);
        }
        if (!text_equal(json_text_at(node, "count"), PATH("%zu", shown + 1)))
            printf("%s...\n", inner);
    }
    return 0;
}

static int show_tree(const struct home *home, const struct args *args, struct error *err)
{
    const char *cursor = args_value(args, "cursor"), *order = args_value(args, "sort-order");
    if (order && !cursor)
        return fail_usage(err, "--sort-order needs --cursor");
    auto_client client = {0};
    auto_json *view = open_sandbox(home, args, &client, err);
    if (!view)
        return -1;
    const char *current = json_text_at(json_object_get(view, "sandbox"), "currentSnapshotId");
    auto_json *nodes = json_array();
    if (cursor) {
        if (add_page(&client, args, cursor, order ? order : "desc", nodes, err) < 0)
            return -1;
    } else if (!*current) {
        log_line("%s has no snapshot yet", view_name(view));
    } else if (add_page(&client, args, current, "asc", nodes, err) < 0 ||
               add_page(&client, args, current, "desc", nodes, err) < 0) {
        return -1;
    }
    if (!args_value(args, "json"))
        return print_line_of(&client, args, nodes, "", current, err);
    print_json(nodes);
    return 0;
}

const struct verb verb_snapshots_tree = {
    .name = "tree",
    .words = "NAME",
    .summary = "Show the snapshots before and after a sandbox's current one",
    .details =
        "The newest is first. Below each, \"o\" marks the others that share its parent, and\n"
        "further right what came of those.\n",
    .flags = {tree_flags, json_flags},
    .min_words = 1,
    .max_words = 1,
    .run = show_tree,
};
