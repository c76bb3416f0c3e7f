/* Makes a command line fit for a log. docs/access.md says what this can and cannot find. */
#pragma once

#include "base/json.h"

/* Returns a copy of the strings, with `secrets` and what looks like one hidden, and cut to size. */
json_t *redact_arguments(const json_t *arguments, const json_t *secrets);
