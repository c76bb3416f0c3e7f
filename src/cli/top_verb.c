/* What running sandboxes are using: live on a terminal, and otherwise once. */
#include "base/clock.h"
#include "base/text.h"
#include "cli/connection.h"
#include "cli/output.h"
#include "cli/top_screen.h"

#define INTERVAL_MS 2000
#define INTERVAL_MIN_MS 100
#define INTERVAL_MAX_MS 3600000

static int show_once(const struct args *args, struct client *client, const json_t *first,
                     const struct top_order *order, int64_t interval_ms, struct error *err)
{
    if (json_array_size(json_object_get(first, "sandboxes")) > 0)
        sleep_ms(interval_ms);
    auto_json *reading = top_take_reading(client, first, err);
    if (!reading)
        return -1;
    json_t *rows = top_sorted_rows(reading, order, SIZE_MAX);
    json_object_set_new(reading, "sandboxes", rows);
    if (args_value(args, "json")) {
        print_json(reading);
        return 0;
    }
    top_print(args, reading, rows);
    return 0;
}

static int top(const struct home *home, const struct args *args, struct error *err)
{
    bool is_live = is_capable_terminal(STDOUT_FILENO) && !args_value(args, "json");
    const struct top_order *order = top_order_named(args_value(args, "sort"));
    const char *interval = args_value(args, "interval");
    int64_t interval_ms = is_live ? INTERVAL_MS : TOP_FIRST_INTERVAL_MS;
    if (!order)
        return fail_usage(err, "--sort must be cpu, memory, network or name");
    if (interval && (!text_to_duration_ms(interval, &interval_ms) ||
                     interval_ms < INTERVAL_MIN_MS || interval_ms > INTERVAL_MAX_MS))
        return fail_usage(err, "--interval needs a time from 100ms to 1h, such as 5s");

    auto_client client = {0};
    auto_json *first =
        connect_server(home, args, &client, err) < 0 ? NULL : top_take_reading(&client, NULL, err);
    if (!first)
        return -1;
    if (!is_live)
        return show_once(args, &client, first, order, interval_ms, err);
    return top_show_live(args, &client, first, order, interval_ms, err);
}

const struct verb verb_top = {
    .name = "top",
    .summary = "Watch the CPU, memory and traffic of running sandboxes",
    .details =
        "On a terminal it is live: c, m, n and a sort, and q quits. Otherwise it prints one\n"
        "table. It covers every project that the token reaches, unless --project names one.\n",
    .flags = {(const struct flag[]){
                  {"sort", 0, "ORDER", "cpu, memory, network or name (cpu)"},
                  {"interval", 0, "TIME", "between readings (2s, or 1s for one table)"},
                  {0}},
              json_flags},
    .run = top,
};
