#include "base/log.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/io.h"
#include "base/text.h"
#include "base/thread.h"

#define UNQUOTED "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.:/*+@[]"

static atomic_bool timestamps, as_json;
static _Thread_local const char *request;

static pthread_mutex_t held_lock = PTHREAD_MUTEX_INITIALIZER;
static struct buf held;

/* In one write, so that the lines of two threads do not mix. */
static void emit(const struct buf *lines)
{
    int saved = errno;
    io_write_all(STDERR_FILENO, buf_bytes(lines), NO_DEADLINE);
    errno = saved;
}

void log_use_timestamps(void)
{
    HOLD(&held_lock);
    timestamps = true;
    emit(&held);
    buf_free(&held);
}

void log_use_json(void)
{
    as_json = true;
}

void log_set_request(const char *id)
{
    request = id;
}

const char *log_request(void)
{
    return request;
}

static void add_time(bool with_ms, struct buf *out)
{
    int64_t now = epoch_ms();
    struct tm parts = {0};
    char text[32];
    gmtime_r(&(time_t){now / 1000}, &parts);
    buf_add(out, text, strftime(text, sizeof text, "%FT%T", &parts));
    if (with_ms)
        buf_printf(out, ".%03d", (int)(now % 1000));
    buf_add_text(out, "Z");
}

static void format_json(const char *message, json_t *fields, struct buf *out)
{
    auto_buf time = {0};
    add_time(true, &time);
    auto_json *line = JSON("{ss}", "time", time.data);
    json_put_text(line, "message", message);
    json_object_update(line, fields);
    json_append(line, out);
}

static void format_text(const char *message, json_t *fields, bool with_time, struct buf *out)
{
    if (with_time)
        add_time(false, out);
    buf_printf(out, "%s %s", with_time ? "" : "sandlot:", message);
    const char *key;
    json_t *value;
    json_object_foreach (fields, key, value) {
        const char *text = json_string_value(value);
        buf_printf(out, " %s=", key);
        if (text && *text && !text[strspn(text, UNQUOTED)])
            buf_add_text(out, text);
        else
            json_append(value, out);
    }
}

/* Takes `fields`. */
static void format_line(const char *message, json_t *fields, bool with_time, struct buf *out)
{
    if (request)
        json_put_text(fields, "requestId", request);
    if (as_json)
        format_json(message, fields, out);
    else
        format_text(message, fields, with_time, out);
    buf_add_text(out, "\n");
    json_decref(fields);
}

void log_line(const char *format, ...)
{
    char message[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    text_make_printable(message);

    auto_buf line = {0};
    format_line(message, json_object(), timestamps, &line);
    emit(&line);
}

static bool hold_back(const struct buf *line)
{
    HOLD(&held_lock);
    if (!timestamps)
        buf_add(&held, line->data, line->len);
    return !timestamps;
}

void log_event(const char *message, json_t *fields)
{
    auto_buf line = {0};
    format_line(message, fields, true, &line);
    if (!hold_back(&line))
        emit(&line);
}
