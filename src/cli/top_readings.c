#include "cli/top_readings.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "cli/output.h"

static const struct top_order orders[] = {
    {"cpu", 'c', {"cpuPercent", ""}},
    {"memory", 'm', {"memoryBytes", ""}},
    {"network", 'n', {"ingressBytesPerSecond", "egressBytesPerSecond"}},
    {"name", 'a', {"", ""}},
};

const struct top_order *top_order_named(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(orders); i++)
        if (!name || text_equal(orders[i].name, name))
            return &orders[i];
    return NULL;
}

const struct top_order *top_order_of_key(char key)
{
    for (size_t i = 0; i < ARRAY_LEN(orders); i++)
        if (orders[i].key == key)
            return &orders[i];
    return NULL;
}

static const struct column columns[] = {
    {"NAME", "name"},
    {"PROJECT", "project", CELL_TEXT, true},
    {"NODE", "nodeName", CELL_TEXT, true},
    {"ISOLATION", "isolation", CELL_TEXT, true},
    {"VCPUS", "vcpus", CELL_NUMBER, true},
    {"CPU%", "cpuPercent", CELL_NUMBER},
    {"MEMORY", "memoryBytes", CELL_BYTES},
    {"IN/S", "ingressBytesPerSecond", CELL_BYTES},
    {"OUT/S", "egressBytesPerSecond", CELL_BYTES},
    {"AGE", "startedAt", CELL_AGE},
    {0},
};

static void put_rate(json_t *row, const json_t *before, const char *total, const char *rate,
                     double scale)
{
    /* A session that is new since the last reading began at zero. */
    int64_t from = before ? json_int_at(before, "time") : json_int_at(row, "startedAt");
    int64_t elapsed = json_int_at(row, "time") - from;
    int64_t growth = MAX(0, json_int_at(row, total) - json_int_at(before, total));
    if (elapsed > 0)
        json_put_int(row, rate, (int64_t)((double)growth * scale / (double)elapsed + 0.5));
}

static void add_rates(json_t *rows, const json_t *earlier_rows)
{
    auto_json *earlier = json_object();
    size_t i;
    json_t *row;
    json_array_foreach (earlier_rows, i, row)
        json_object_set(earlier, json_text_at(row, "sessionId"), row);
    json_array_foreach (rows, i, row) {
        const json_t *before = json_object_get(earlier, json_text_at(row, "sessionId"));
        put_rate(row, before, "cpuMs", "cpuPercent", 100);
        put_rate(row, before, "ingressBytes", "ingressBytesPerSecond", 1000);
        put_rate(row, before, "egressBytes", "egressBytesPerSecond", 1000);
    }
}

json_t *top_take_reading(struct client *client, const json_t *earlier, struct error *err)
{
    auto_json *status = client_call(client, "GET", "/sandlot/v1/status", NULL, err);
    auto_json *stats = status ? client_call(client, "GET", "/sandlot/v1/stats", NULL, err) : NULL;
    if (!stats)
        return NULL;
    json_t *rows = json_array();
    json_array_extend(rows, json_object_get(stats, "sandboxes"));
    if (earlier)
        add_rates(rows, json_object_get(earlier, "sandboxes"));
    return JSON("{sO* sO* sO* so}", "unreachableNodes", json_object_get(stats, "unreachableNodes"),
                "pool", json_object_get(status, "pool"), "disk", json_object_get(status, "disk"),
                "sandboxes", rows);
}

static double weight_of(const json_t *row, const struct top_order *order)
{
    return (double)json_int_at(row, order->fields[0]) + (double)json_int_at(row, order->fields[1]);
}

static int compare_rows(const void *first, const void *second, void *order)
{
    const json_t *a = *(json_t *const *)first, *b = *(json_t *const *)second;
    double lead = weight_of(a, order) - weight_of(b, order);
    if (lead != 0)
        return lead > 0 ? -1 : 1;
    return strcmp(json_text_at(a, "name"), json_text_at(b, "name"));
}

json_t *top_sorted_rows(const json_t *reading, const struct top_order *order, size_t limit)
{
    const json_t *rows = json_object_get(reading, "sandboxes");
    size_t count = json_array_size(rows);
    auto_free json_t **items = must(calloc(count + 1, sizeof(json_t *)));
    for (size_t i = 0; i < count; i++)
        items[i] = json_array_get(rows, i);
    qsort_r(items, count, sizeof(json_t *), compare_rows, (void *)order);
    json_t *sorted = json_array();
    for (size_t i = 0; i < MIN(count, limit); i++)
        json_array_append_new(sorted, json_copy(items[i]));
    return sorted;
}

static void add_silent_nodes(const json_t *nodes, struct buf *head)
{
    auto_buf names = {0};
    for (size_t i = 0; i < json_array_size(nodes); i++)
        buf_printf(&names, "%s%s", i > 0 ? ", " : "",
                   json_text_at(json_array_get(nodes, i), "name"));
    if (names.len == 0)
        return;
    text_make_printable(names.data);
    buf_printf(head, "; %sno answer from %s%s", style(STYLE_BAD), names.data, style(STYLE_PLAIN));
}

static void print_head(const json_t *reading)
{
    const json_t *rows = json_object_get(reading, "sandboxes");
    const json_t *pool = json_object_get(reading, "pool"), *disk = json_object_get(reading, "disk");
    int64_t cpu = 0, memory = 0;
    for (size_t i = 0; i < json_array_size(rows); i++) {
        cpu += json_int_at(json_array_get(rows, i), "cpuPercent");
        memory += json_int_at(json_array_get(rows, i), "memoryBytes");
    }
    auto_buf head = {0};
    buf_printf(&head, "%zu running, using %" PRId64 "%% of a core and ", json_array_size(rows),
               cpu);
    format_bytes(memory, &head);
    add_silent_nodes(json_object_get(reading, "unreachableNodes"), &head);
    buf_printf(&head, "\nPool: %" PRId64 "/%" PRId64 " ready, %" PRId64 " hit, %" PRId64 " missed",
               json_int_at(pool, "ready"), json_int_at(pool, "wanted"), json_int_at(pool, "hits"),
               json_int_at(pool, "misses"));
    buf_add_text(&head, "   Disk: ");
    format_bytes(json_int_at(disk, "freeBytes"), &head);
    buf_add_text(&head, " free of ");
    format_bytes(json_int_at(disk, "totalBytes"), &head);
    if (json_bool_at(disk, "low"))
        buf_printf(&head, ", %sLOW%s", style(STYLE_BAD), style(STYLE_PLAIN));
    printf("%s\n\n", head.data);
}

void top_print(const struct args *args, const json_t *reading, const json_t *rows)
{
    print_head(reading);
    print_report(args, rows, columns);
}
