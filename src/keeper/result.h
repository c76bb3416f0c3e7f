/* How the session ended, for the daemon. Its room is taken early, since a full disk may end it. */
#pragma once

#include "base/json.h"

void result_reserve(void);
void result_write(const json_t *result);
