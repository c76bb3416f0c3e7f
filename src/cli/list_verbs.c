/* Verbs that list sandboxes and their sessions. */
#include <stdio.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/connection.h"
#include "cli/listing.h"
#include "cli/output.h"
#include "cli/sandboxes.h"
#include "cli/values.h"

static const struct flag page_flags[] = {
    {"all", 'a', NULL, "list stopped ones too"},
    {"sort-order", 0, "ORDER", "asc or desc (desc)", "sortOrder"},
    {"limit", 0, "N", "list at most so many"},
    {"cursor", 0, "CURSOR", "go on where a list with --limit ended"},
    {0},
};

static const struct flag filter_flags[] = {
    {"name-prefix", 0, "TEXT", "only names that begin so", "namePrefix"},
    {"tag", 0, "KEY=VALUE", "only those with this tag; may be repeated", "tags", VALUE_PAIRS},
    {"status", 0, "STATUS", "only those that are running, stopping or stopped", "status"},
    {"sort-by", 0, "FIELD", "createdAt, name or statusUpdatedAt (createdAt)", "sortBy"},
    {0},
};

/* `listing` lacks its path and range, and keeps what runs. */
static int print_list(struct client *client, const struct args *args, struct buf *path,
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
        printf("%s(and %zu stopped, which --all shows)%s\n", style(STYLE_DIM), listing->hidden,
               style(STYLE_PLAIN));
    fflush(stdout);
    if (listing->cursor.len > 0)
        log_line("for more, add --cursor %s", listing->cursor.data);
    return 0;
}

static bool sandbox_runs(const json_t *sandbox)
{
    return json_int_at(sandbox, "expiresAt") != 0;
}

static int list_sandboxes(const struct home *home, const struct args *args, struct error *err)
{
    static const struct column columns[] = {
        {"NAME", "name"},
        {"STATUS", "status", CELL_STATUS},
        {"VCPUS", "vcpus", CELL_NUMBER},
        {"MEMORY", "memory", CELL_MEGABYTES},
        {"AGE", "createdAt", CELL_AGE},
        {"STOPS IN", "expiresAt", CELL_TIME_LEFT},
        {"TAGS", "tags", CELL_TEXT, true},
        {0},
    };
    auto_buf path = {0};
    auto_client client = {0};
    buf_add_text(&path, "/v2/sandboxes");
    /* The API finds a prefix only in that order. */
    if (args_value(args, "name-prefix") && !args_value(args, "sort-by"))
        client_add_query(&path, "sortBy", "name");
    if (values_add_query(&path, args, filter_flags, err) < 0 ||
        connect_server(home, args, &client, err) < 0)
        return -1;
    auto_listing listing = {.key = "sandboxes", .keeps = sandbox_runs};
    return print_list(&client, args, &path, &listing, columns, err);
}

const struct verb verb_ls = {
    .name = "ls",
    .aliases = {"list"},
    .summary = "List running sandboxes",
    .flags = {page_flags, filter_flags, json_flags},
    .run = list_sandboxes,
};

static bool session_runs(const json_t *session)
{
    return json_int_at(session, "stoppedAt") == 0;
}

static int list_sessions(const struct home *home, const struct args *args, struct error *err)
{
    static const struct column columns[] = {
        {"ID", "id"},
        {"STATUS", "status", CELL_STATUS},
        {"STARTED", "startedAt", CELL_DATE},
        {"VCPUS", "vcpus", CELL_NUMBER},
        {"TIMEOUT", "timeout", CELL_DURATION},
        {"RAN FOR", "duration", CELL_DURATION, true},
        {"CPU", "activeCpuDurationMs", CELL_DURATION, true},
        {"STOP REASON", "stopReason", CELL_TEXT, true},
        {0},
    };
    auto_client client = {0};
    /* An unknown name would only give an empty list. */
    auto_json *view = open_sandbox(home, args, &client, err);
    if (!view)
        return -1;
    auto_buf path = {0};
    buf_add_text(&path, "/v2/sandboxes/sessions");
    client_add_query(&path, "name", args->words[0]);
    auto_listing listing = {.key = "sessions", .keeps = session_runs};
    return print_list(&client, args, &path, &listing, columns, err);
}

static const struct verb sessions_ls = {
    .name = "ls",
    .aliases = {"list"},
    .words = "NAME",
    .summary = "List a sandbox's running session, or with --all its history",
    .flags = {page_flags, json_flags},
    .min_words = 1,
    .max_words = 1,
    .run = list_sessions,
};

const struct verb verb_sessions = {
    .name = "sessions",
    .summary = "Show when a sandbox ran, and why it stopped",
    .verbs = (const struct verb *const[]){&sessions_ls, NULL},
};
