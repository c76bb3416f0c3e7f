/* A test of one piece of text: exact, startsWith or regex. */
#pragma once

#include "base/json.h"
#include "policy/regex.h"

#define MATCHER_TEXT_MAX 2048

enum matcher_kind {
    MATCHER_ANY,
    MATCHER_EXACT,
    MATCHER_PREFIX,
    MATCHER_REGEX
};

enum matcher_subject {
    MATCHER_OF_TEXT,
    MATCHER_OF_HEADER_NAME,
    MATCHER_OF_PATH
};

struct matcher {
    enum matcher_kind kind;
    enum matcher_subject subject;
    struct buf text;    /* for a path, with the escapes that a request must use */
    struct buf decoded; /* for a path, with none */
    struct regex *regex;
};

/* `value` may be NULL, for anything. The matcher starts as zeros. */
int matcher_parse(struct matcher *matcher, const json_t *value, enum matcher_subject subject,
                  const char *field, struct error *err);
void matcher_free(struct matcher *matcher);

/* Each returns 1, 0 or -1, as regex_search does. */
int matcher_test(const struct matcher *matcher, struct bytes text, struct error *err);
int matcher_test_decoded_path(const struct matcher *matcher, struct bytes path, struct error *err);
