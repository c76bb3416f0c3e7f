#include "metrics/metric.h"

#include <inttypes.h>

#include "base/thread.h"

/* A metric keeps them in the order of their labels. */
struct series {
    char *labels; /* as they are written between the braces */
    double sum;
    int64_t counts[METRIC_BOUNDS_MAX + 1]; /* of each bucket alone */
};

static struct series *series_at(const struct metric *metric, size_t index)
{
    return (struct series *)(void *)metric->series.data + index;
}

static size_t series_count(const struct metric *metric)
{
    return metric->series.len / sizeof(struct series);
}

void metric_free(struct metric *metric)
{
    for (size_t i = 0; i < series_count(metric); i++)
        free(series_at(metric, i)->labels);
    buf_free(&metric->series);
}

static void add_escaped(struct buf *out, const char *text)
{
    for (;; text++) {
        size_t plain = strcspn(text, "\\\"\n");
        buf_add(out, text, plain);
        text += plain;
        if (!*text)
            return;
        buf_add(out, (char[]){'\\', (char)(*text == '\n' ? 'n' : *text)}, 2);
    }
}

static void format_labels(const struct metric *metric, struct labels labels, struct buf *out)
{
    for (size_t i = 0; i < METRIC_LABELS_MAX && metric->labels[i]; i++) {
        buf_add_text(out, i > 0 ? "," : "");
        buf_add_text(out, metric->labels[i]);
        buf_add_text(out, "=\"");
        add_escaped(out, labels.values[i]);
        buf_add_text(out, "\"");
    }
}

/* With the lock held. */
static struct series *find_or_insert(struct metric *metric, const char *labels)
{
    size_t count = series_count(metric), low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        int order = strcmp(labels, series_at(metric, middle)->labels);
        if (order == 0)
            return series_at(metric, middle);
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    buf_reserve(&metric->series, sizeof(struct series));
    struct series *place = series_at(metric, low);
    memmove(place + 1, place, (count - low) * sizeof *place);
    *place = (struct series){must(strdup(labels))};
    buf_grew(&metric->series, sizeof *place);
    return place;
}

static size_t bound_count(const struct metric *metric)
{
    size_t count = 0;
    while (count < METRIC_BOUNDS_MAX && metric->bounds[count] > 0)
        count++;
    return count;
}

static void record(struct metric *metric, struct labels labels, double amount, int times)
{
    auto_buf text = {0};
    format_labels(metric, labels, &text);
    size_t bucket = bound_count(metric);
    while (bucket > 0 && amount <= metric->bounds[bucket - 1])
        bucket--;
    HOLD(&metric->lock);
    struct series *series = find_or_insert(metric, buf_text(&text));
    series->sum += amount;
    series->counts[bucket] += times;
}

void metric_declare(struct metric *metric, struct labels labels)
{
    record(metric, labels, 0, 0);
}

void metric_add(struct metric *metric, struct labels labels, double amount)
{
    record(metric, labels, amount, 1);
}

/* Fifteen digits hold any count of bytes below a petabyte exactly, and show no rounding noise. */
static void write_line(const struct metric *metric, const char *suffix, const char *labels,
                       double value, struct buf *out)
{
    buf_printf(out, "%s%s%s%s%s %.15g\n", metric->name, suffix, *labels ? "{" : "", labels,
               *labels ? "}" : "", value);
}

static void write_histogram(const struct metric *metric, const struct series *series,
                            struct buf *out)
{
    size_t bounds = bound_count(metric);
    int64_t count = 0;
    for (size_t i = 0; i <= bounds; i++) {
        count += series->counts[i];
        buf_printf(out, "%s_bucket{%s%sle=\"", metric->name, series->labels,
                   *series->labels ? "," : "");
        if (i < bounds)
            buf_printf(out, "%g", metric->bounds[i]);
        buf_printf(out, "%s\"} %" PRId64 "\n", i < bounds ? "" : "+Inf", count);
    }
    write_line(metric, "_sum", series->labels, series->sum, out);
    write_line(metric, "_count", series->labels, (double)count, out);
}

void metric_write(struct metric *metric, struct buf *out)
{
    static const char *const types[] = {"counter", "gauge", "histogram"};
    HOLD(&metric->lock);
    if (series_count(metric) > 0)
        buf_printf(out, "# HELP %s %s\n# TYPE %s %s\n", metric->name, metric->help, metric->name,
                   types[metric->type]);
    for (size_t i = 0; i < series_count(metric); i++) {
        const struct series *series = series_at(metric, i);
        if (metric->type == METRIC_HISTOGRAM)
            write_histogram(metric, series, out);
        else
            write_line(metric, "", series->labels, series->sum, out);
    }
}

void metric_write_one(const char *name, enum metric_type type, const char *help, double value,
                      struct buf *out)
{
    auto_metric metric = {name, type, help};
    metric_add(&metric, NO_LABELS, value);
    metric_write(&metric, out);
}
