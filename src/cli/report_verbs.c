/* Verbs that say what sandboxes used, and who did what. */
#include "base/text.h"
#include "cli/connection.h"
#include "cli/listing.h"
#include "cli/output.h"
#include "cli/values.h"

#define RECENT_EVENTS 100

static const struct flag since_flags[] = {
    {"since", 0, "WHEN", "from a time ago such as 7d, or a date such as 2026-01-31", "since",
     VALUE_TIME},
    {0},
};

static const struct flag usage_flags[] = {
    {"until", 0, "WHEN", "up to then", "until", VALUE_TIME},
    {"by", 0, "GROUP", "project, sandbox, day or tag:KEY (project)", "by"},
    {0},
};

static int show_usage(const struct home *home, const struct args *args, struct error *err)
{
    const char *by = args_value(args, "by");
    bool by_day = by && text_equal(by, "day");
    const char *group = by_day ? "DAY (UTC)" : by && text_after(by, "tag:") ? "TAG" : "SANDBOX";
    const struct column columns[] = {
        {"PROJECT", "project"},
        {group, "group", CELL_TEXT, true},
        {"CREATED", "creations", CELL_NUMBER},
        {"SESSIONS", "sessions", CELL_NUMBER},
        {"RAN FOR", "durationMs", CELL_DURATION},
        {"ACTIVE CPU", "activeCpuDurationMs", CELL_DURATION},
        {"GB-HOURS", "memoryMbMs", CELL_GB_HOURS},
        {"STORED", by_day ? "" : "storedBytes", CELL_BYTES, by_day},
        {"INGRESS", "ingressBytes", CELL_BYTES},
        {"EGRESS", "egressBytes", CELL_BYTES},
        {0},
    };
    auto_buf path = {0};
    auto_client client = {0};
    buf_add_text(&path, "/sandlot/v1/usage");
    if (values_add_query(&path, args, since_flags, err) < 0 ||
        values_add_query(&path, args, usage_flags, err) < 0 ||
        connect_server(home, args, &client, err) < 0)
        return -1;
    auto_json *reply = client_call(&client, "GET", path.data, NULL, err);
    if (!reply)
        return -1;
    print_report(args, json_object_get(reply, "usage"), columns);
    return 0;
}

const struct verb verb_usage = {
    .name = "usage",
    .summary = "Sum up CPU, memory, time, storage and traffic by project, sandbox, day or tag",
    .details = "It covers every project that the token reaches, unless --project names one.\n",
    .flags = {since_flags, usage_flags, json_flags},
    .run = show_usage,
};

/* Quoted where a shell would need it, so that one argument cannot pass for two. */
static void add_word(struct buf *line, const char *word)
{
    bool quoted = !*word || strpbrk(word, " \t\r\n'\"\\$;&|<>*?()");
    buf_add_text(line, line->len > 0 ? " " : "");
    if (quoted)
        format_quoted(word, line);
    else
        buf_add_text(line, word);
}

static void add_detail(json_t *event)
{
    static const char *const fields[] = {"command", "path", "target"};
    auto_buf line = {0};
    buf_add_text(&line, json_bool_at(event, "sudo") ? "sudo" : "");
    for (size_t i = 0; i < ARRAY_LEN(fields); i++)
        if (*json_text_at(event, fields[i]))
            add_word(&line, json_text_at(event, fields[i]));
    size_t i;
    json_t *arg;
    json_array_foreach (json_object_get(event, "args"), i, arg)
        add_word(&line, json_is_string(arg) ? json_string_value(arg) : "");
    json_put_text(event, "detail", line.data);
}

static int show_audit(const struct home *home, const struct args *args, struct error *err)
{
    static const struct column columns[] = {
        {"TIME", "time", CELL_DATE},
        {"TOKEN", "token"},
        {"PROJECT", "project"},
        {"ACTION", "action"},
        {"SANDBOX", "sandbox"},
        {"DETAIL", "detail"},
        {0},
    };
    const char *count = args_value(args, "last");
    int64_t last = args_value(args, "since") ? 0 : RECENT_EVENTS;
    if (count && !text_to_int(count, 1, INT32_MAX, &last))
        return fail_usage(err, "-n needs a number from 1, not \"%s\"", count);
    auto_buf path = {0};
    auto_client client = {0};
    buf_add_text(&path, "/sandlot/v1/audit");
    if (values_add_query(&path, args, since_flags, err) < 0 ||
        connect_server(home, args, &client, err) < 0)
        return -1;
    auto_listing listing = {.path = path.data, .key = "events", .last = (size_t)last};
    auto_json *events = listing_fetch(&client, &listing, err);
    if (!events)
        return -1;
    for (size_t i = 0; i < json_array_size(events) && !args_value(args, "json"); i++)
        add_detail(json_array_get(events, i));
    print_report(args, events, columns);
    return 0;
}

const struct verb verb_audit = {
    .name = "audit",
    .summary = "Show who did what, oldest first",
    .details = "It covers every project that the token reaches, unless --project names one.\n",
    .flags = {since_flags,
              (const struct flag[]){
                  {"last", 'n', "N", "only the last so many events (100, or all with --since)"},
                  {0}},
              json_flags},
    .run = show_audit,
};
