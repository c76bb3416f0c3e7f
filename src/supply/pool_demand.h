/* How many machines to keep ready: the most starts that came close together of late. */
#pragma once

#include "base/scope.h"

/* Starts within this time of each other would have outrun the refill. */
#define DEMAND_WINDOW_MS 10000

struct demand {
    int64_t most;      /* that it asks for */
    int64_t memory_ms; /* how long a need counts; 0 is for ever */
    int64_t *starts;   /* the last `most`, newest first */
    int64_t *needed;   /* at [n], when more than n were last needed */
};

void demand_open(struct demand *demand, int64_t most, int64_t memory_ms);
void demand_close(struct demand *demand);

void demand_note_start(struct demand *demand, int64_t now);
/* As if all had just been needed. */
void demand_fill(struct demand *demand, int64_t now);

int64_t demand_wanted(const struct demand *demand, int64_t now);
/* When that next falls, or NO_DEADLINE. */
int64_t demand_next_fall(const struct demand *demand, int64_t now);
