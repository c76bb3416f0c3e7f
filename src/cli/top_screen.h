/* `sandlot top` on a terminal. */
#pragma once

#include "cli/top_readings.h"

/* Begins with the reading `first`, and ends the process. It returns only if it cannot begin. */
int top_show_live(const struct args *args, struct client *client, json_t *first,
                  const struct top_order *order, int64_t interval_ms, struct error *err);
