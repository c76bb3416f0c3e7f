#include "base/log.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

#include "base/text.h"

static atomic_bool timestamps;

void log_use_timestamps(void)
{
    timestamps = true;
}

void log_line(const char *format, ...)
{
    char message[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    text_make_printable(message);

    char prefix[32] = "sandlot:";
    struct tm now;
    if (timestamps && gmtime_r(&(time_t){time(NULL)}, &now))
        strftime(prefix, sizeof prefix, "%FT%TZ", &now);
    dprintf(STDERR_FILENO, "%s %s\n", prefix, message);
}
