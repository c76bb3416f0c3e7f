/* Lines on stderr: plain for a person at a terminal, with the time once a daemon is serving. */
#pragma once

#include "base/scope.h"

void log_use_timestamps(void);
void log_line(const char *format, ...) PRINTF(1, 2);
