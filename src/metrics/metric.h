/* A family of series that differ in their labels, and its text in Prometheus's format. */
#pragma once

#include <pthread.h>

#include "base/buf.h"

#define METRIC_LABELS_MAX 3
#define METRIC_BOUNDS_MAX 15

enum metric_type {
    METRIC_COUNTER,
    METRIC_GAUGE,
    METRIC_HISTOGRAM,
};

/* Any thread may use it. No label's value may come from a client, since each makes a series. */
struct metric {
    const char *name;
    enum metric_type type;
    const char *help;
    const char *labels[METRIC_LABELS_MAX];
    double bounds[METRIC_BOUNDS_MAX]; /* of a histogram's buckets: positive, and rising */

    pthread_mutex_t lock; /* these start zeroed */
    struct buf series;
};

void metric_free(struct metric *metric);
#define auto_metric CLEANUP(metric_free) struct metric

/* The values of a metric's labels, in their order. */
struct labels {
    const char *values[METRIC_LABELS_MAX];
};

#define LABELS(...) ((struct labels){{__VA_ARGS__}})
#define NO_LABELS ((struct labels){0})

/* Makes the series, at zero. Prometheus sees no increase in one that first appears with a value. */
void metric_declare(struct metric *metric, struct labels labels);

/* To a histogram it adds one observation. */
void metric_add(struct metric *metric, struct labels labels, double amount);

/* Appends nothing if it has no series. */
void metric_write(struct metric *metric, struct buf *out);

/* The same for a metric that has one value, and no labels. */
void metric_write_one(const char *name, enum metric_type type, const char *help, double value,
                      struct buf *out);
