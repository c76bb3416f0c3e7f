/* Finds what a mistyped word was meant to be. */
#pragma once

#include "base/scope.h"

struct suggestion {
    const char *typed;
    const char *best; /* NULL while nothing is near enough */
    size_t distance;
    char text[96];
};

void suggestion_offer(struct suggestion *suggestion, const char *candidate);

/* " (did you mean PREFIXbest?)", or "". */
const char *suggestion_text(struct suggestion *suggestion, const char *prefix);
