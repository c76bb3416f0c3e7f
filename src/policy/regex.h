/* Regular expressions in RE2's syntax, run by PCRE2 within limits. Threads may share one. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

struct regex;

struct regex *regex_compile(const char *pattern, bool ignores_case, const char *field,
                            struct error *err);
void regex_free(struct regex **regex);

/* Returns 1 if it matches anywhere in `text`, 0 if not, and -1 if finding out costs too much. */
int regex_search(const struct regex *regex, struct bytes text, struct error *err);
