#pragma once

#include <stdio.h>

#include "cli/verbs.h"

/* `title` is how the verb is called, such as "sandlot config tags". */
void help_print(FILE *out, const struct verb *verb, const char *title);
