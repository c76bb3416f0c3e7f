#include "supply/pool_demand.h"

#include <string.h>

#include "base/clock.h"

#define NEVER INT64_MIN

void demand_open(struct demand *demand, int64_t most, int64_t memory_ms)
{
    int64_t *times = must(calloc(2 * (size_t)most + 1, sizeof *times));
    for (int64_t i = 0; i < 2 * most; i++)
        times[i] = NEVER;
    *demand = (struct demand){most, memory_ms, times, times + most};
}

void demand_close(struct demand *demand)
{
    free(TAKE(demand->starts));
}

void demand_note_start(struct demand *demand, int64_t now)
{
    if (demand->most == 0)
        return;
    memmove(demand->starts + 1, demand->starts, (size_t)(demand->most - 1) * sizeof now);
    demand->starts[0] = now;
    for (int64_t i = 0; i < demand->most && demand->starts[i] > now - DEMAND_WINDOW_MS; i++)
        demand->needed[i] = now;
}

void demand_fill(struct demand *demand, int64_t now)
{
    for (int64_t i = 0; i < demand->most; i++)
        demand->needed[i] = now;
}

int64_t demand_wanted(const struct demand *demand, int64_t now)
{
    int64_t forgotten = demand->memory_ms ? now - demand->memory_ms : NEVER, count = 0;
    while (count < demand->most && demand->needed[count] > forgotten)
        count++;
    return count;
}

int64_t demand_next_fall(const struct demand *demand, int64_t now)
{
    int64_t wanted = demand_wanted(demand, now);
    return wanted && demand->memory_ms ? demand->needed[wanted - 1] + demand->memory_ms
                                       : NO_DEADLINE;
}
