/* Files of `key = value` lines, as people and their editors save them. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

typedef int keyfile_handler(const char *key, const char *value, void *context, struct error *err);

/*
 * Allows a byte order mark, any line ending, `#` comments, `export`, quotes and stray spaces.
 * An error begins with `name:line`.
 */
int keyfile_parse(const char *name, struct bytes content, keyfile_handler *handle, void *context,
                  struct error *err);

/* The same, but a quoted value may span lines, and in double quotes \n, \r, \" and \\ are escapes.
 */
int keyfile_parse_dotenv(const char *name, struct bytes content, keyfile_handler *handle,
                         void *context, struct error *err);
