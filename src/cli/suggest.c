#include "cli/suggest.h"

#include <ctype.h>
#include <stdio.h>

#include "base/text.h"

#define WORD_MAX 40

static bool same(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, substitutions and swaps of neighbours. */
static size_t count_edits(const char *a, size_t a_len, const char *b, size_t b_len)
{
    size_t cost[WORD_MAX + 1][WORD_MAX + 1] = {0};
    for (size_t i = 0; i <= a_len; i++) {
        for (size_t j = 0; j <= b_len; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            size_t least = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            least = MIN(least, cost[i - 1][j - 1] + !same(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1]))
                least = MIN(least, cost[i - 2][j - 2] + 1);
            cost[i][j] = least;
        }
    }
    return cost[a_len][b_len];
}

void suggestion_offer(struct suggestion *suggestion, const char *candidate)
{
    size_t typed_len = strlen(suggestion->typed), len = strlen(candidate);
    if (typed_len < 2 || typed_len > WORD_MAX || len > WORD_MAX)
        return;
    size_t distance = count_edits(suggestion->typed, typed_len, candidate, len);
    bool near = distance <= (typed_len > 4 ? 2 : 1) ||
                (typed_len > 2 && text_after(candidate, suggestion->typed));
    if (near && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}

const char *suggestion_text(struct suggestion *suggestion, const char *prefix)
{
    if (!suggestion->best)
        return "";
    snprintf(suggestion->text, sizeof suggestion->text, " (did you mean %s%s?)", prefix,
             suggestion->best);
    return suggestion->text;
}
