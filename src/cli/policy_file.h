#pragma once

#include "base/error.h"
#include "base/json.h"

/* Returns the network policy in a JSON file as a request has it, or NULL. The server judges it. */
json_t *policy_file_read(const char *path, struct error *err);
