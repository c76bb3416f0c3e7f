#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

void error_set(struct error *err, int status, const char *code, const char *format, ...)
{
    /* The arguments may point into *err. */
    struct error filled = {.status = status};
    va_list args;
    va_start(args, format);
    vsnprintf(filled.message, sizeof filled.message, format, args);
    va_end(args);
    TEXT_COPY(filled.code, code);
    text_make_printable(filled.message);
    *err = filled;
}

void error_prefix(struct error *err, const char *format, ...)
{
    char context[256];
    va_list args;
    va_start(args, format);
    vsnprintf(context, sizeof context, format, args);
    va_end(args);
    error_set(err, err->status, err->code, "%s: %s", context, err->message);
}
