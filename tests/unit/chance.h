/* Random choices that a seed repeats. SANDLOT_TEST_SEED and SANDLOT_TEST_COUNT set up a run. */
#pragma once

#include "unit.h"

static uint64_t chance_state;

static inline unsigned long number_from_env(const char *name, unsigned long fallback)
{
    const char *text = getenv(name);
    if (!text || !*text)
        return fallback;
    char *end;
    unsigned long number = strtoul(text, &end, 10);
    check(!*end && number > 0, "%s must be a number above 0", name);
    return number;
}

/* Returns how many rounds to play. */
static inline unsigned long chance_begin(unsigned long usual_count)
{
    unsigned long seed = number_from_env("SANDLOT_TEST_SEED", 1);
    unsigned long count = number_from_env("SANDLOT_TEST_COUNT", usual_count);
    fprintf(stderr, "SANDLOT_TEST_SEED=%lu SANDLOT_TEST_COUNT=%lu\n", seed, count);
    chance_state = seed;
    return count;
}

static inline uint32_t any_word(void)
{
    chance_state = chance_state * UINT64_C(6364136223846793005) + 1;
    return (uint32_t)(chance_state >> 32);
}

static inline size_t below(size_t bound)
{
    return (size_t)((uint64_t)any_word() * bound >> 32);
}

static inline bool one_in(size_t odds)
{
    return below(odds) == 0;
}

#define PICK(array) ((array)[below(ARRAY_LEN(array))])
#define ONE_OF(...) PICK(((const char *const[]){__VA_ARGS__}))
