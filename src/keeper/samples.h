/* What a session had used at one moment, and a ring of the latest such samples. */
#pragma once

#include "base/json.h"

#define SAMPLE_PERIOD_MS 5000
#define SAMPLES_KEPT 360

struct sample {
    int64_t time;         /* epoch milliseconds */
    int64_t memory_bytes; /* 0 if it is not known */
    int64_t cpu_ms, ingress_bytes, egress_bytes;
};

/* As members of `into`, which the link and the API name alike. */
void sample_put(json_t *into, const struct sample *sample);
struct sample sample_decode(const json_t *object);

/* Starts zeroed. */
struct samples {
    struct sample ring[SAMPLES_KEPT];
    size_t added;
};

void samples_add(struct samples *samples, struct sample sample);

/* Returns an array of those that are later than `since`, oldest first. */
json_t *samples_after(const struct samples *samples, int64_t since);
