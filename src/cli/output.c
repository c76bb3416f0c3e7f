#include "cli/output.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/values.h"

#define COLUMNS_MAX 24

const struct flag json_flags[] = {{"json", 0, NULL, "print JSON"}, {0}};
const struct flag silent_flags[] = {{"silent", 0, NULL, "show no progress"}, {0}};

void print_json(const json_t *value)
{
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    putchar('\n');
}

void print_line(const char *text)
{
    auto_free char *line = must(strdup(text));
    text_make_printable(line);
    puts(line);
}

bool is_capable_terminal(int fd)
{
    const char *term = getenv("TERM");
    return isatty(fd) && !(term && text_equal(term, "dumb"));
}

const char *style(enum style which)
{
    static const char *const sequences[] = {"\033[0m", "\033[1m", "\033[2m", "\033[32m",
                                            "\033[31m"};
    const char *refusal = getenv("NO_COLOR");
    return (refusal && *refusal) || !is_capable_terminal(STDOUT_FILENO) ? "" : sequences[which];
}

void format_bytes(int64_t bytes, struct buf *out)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1024 && unit + 1 < ARRAY_LEN(units); unit++)
        amount /= 1024;
    buf_printf(out, "%.*f %s", unit > 0, amount, units[unit]);
}

void format_quoted(const char *text, struct buf *out)
{
    buf_add_text(out, "'");
    for (; *text; text++)
        buf_add_text(out, *text == '\'' ? "'\\''" : (char[]){*text, '\0'});
    buf_add_text(out, "'");
}

/* In the largest unit of which it has two, or with `exact` in the largest two that it has. */
static void format_span(int64_t ms, bool exact, struct buf *out)
{
    static const struct {
        int64_t ms;
        char name;
    } units[] = {{86400000, 'd'}, {3600000, 'h'}, {60000, 'm'}, {1000, 's'}};
    const size_t last = ARRAY_LEN(units) - 1;
    ms = MAX(ms, 0);
    size_t i = 0;
    while (i < last && ms < (exact ? 1 : 2) * units[i].ms)
        i++;
    if (exact && i == last) {
        buf_printf(out, "%.*fs", ms % 1000 != 0, (double)ms / 1000);
        return;
    }
    buf_printf(out, "%" PRId64 "%c", ms / units[i].ms, units[i].name);
    if (exact && ms % units[i].ms >= units[i + 1].ms)
        buf_printf(out, "%" PRId64 "%c", ms % units[i].ms / units[i + 1].ms, units[i + 1].name);
}

static void format_json(const json_t *value, struct buf *out)
{
    size_t i = 0;
    const char *key;
    json_t *member;
    if (json_is_string(value)) {
        buf_add_text(out, json_string_value(value));
    } else if (json_is_array(value)) {
        json_array_foreach (value, i, member) {
            buf_add_text(out, i > 0 ? " " : "");
            format_json(member, out);
        }
    } else if (json_is_object(value)) {
        json_object_foreach ((json_t *)value, key, member) {
            buf_printf(out, "%s%s=", i++ > 0 ? "," : "", key);
            format_json(member, out);
        }
    } else {
        json_append(value, out);
    }
}

void cell_format(enum cell_kind kind, const json_t *value, struct buf *out)
{
    int64_t n = (int64_t)MAX(0, MIN(json_number_value(value), 0x1p62));
    struct tm parts;
    char date[32];
    if (!value || json_is_null(value))
        return;
    if (kind == CELL_MEGABYTES)
        buf_printf(out, "%" PRId64 " MB", n);
    else if (kind == CELL_BYTES)
        format_bytes(n, out);
    else if (kind == CELL_DURATION)
        format_span(n, true, out);
    else if (kind == CELL_AGE || kind == CELL_TIME_LEFT)
        format_span(kind == CELL_AGE ? epoch_ms() - n : n - epoch_ms(), false, out);
    else if (kind == CELL_GB_HOURS)
        buf_printf(out, "%.3f", (double)n / 1024 / 3600000);
    else if (kind == CELL_DATE && localtime_r(&(time_t){n / 1000}, &parts))
        buf_add(out, date, strftime(date, sizeof date, "%F %T", &parts));
    else
        format_json(value, out);
}

/* Returns false, with a dash, if the row has nothing there. */
static bool fill_cell(const json_t *row, const struct column *column, struct buf *cell)
{
    buf_clear(cell);
    cell_format(column->kind, value_at(row, column->field), cell);
    bool filled = cell->len > 0;
    buf_add_text(cell, filled ? "" : "-");
    text_make_printable(cell->data);
    return filled;
}

static int width_of(const char *text)
{
    int width = 0;
    for (; *text; text++)
        width += ((unsigned char)*text & 0xc0) != 0x80;
    return width;
}

static enum style status_style(const char *status)
{
    if (text_equal(status, "running") || text_equal(status, "active") ||
        text_equal(status, "created") || text_equal(status, "ready"))
        return STYLE_GOOD;
    return text_equal(status, "failed") || text_equal(status, "lost") ? STYLE_BAD : STYLE_DIM;
}

/* Without a row, prints the titles. A width of 0 leaves a column out. */
static void print_row(const json_t *row, const struct column *columns, const int *widths)
{
    auto_buf cell = {0};
    int gap = 0;
    for (size_t i = 0; columns[i].title; i++) {
        if (widths[i] == 0)
            continue;
        if (row)
            fill_cell(row, &columns[i], &cell);
        const char *text = row ? cell.data : columns[i].title;
        int spare = widths[i] - width_of(text);
        bool right = columns[i].kind >= CELL_NUMBER;
        printf("%*s", gap + (right ? spare : 0), "");
        if (!row || columns[i].kind == CELL_STATUS)
            printf("%s%s%s", style(row ? status_style(text) : STYLE_BOLD), text,
                   style(STYLE_PLAIN));
        else
            fputs(text, stdout);
        gap = 2 + (right ? 0 : spare);
    }
    putchar('\n');
}

static void print_table(const json_t *rows, const struct column *columns)
{
    int widths[COLUMNS_MAX] = {0};
    auto_buf cell = {0};
    for (size_t i = 0; columns[i].title; i++) {
        for (size_t row = 0; row < json_array_size(rows); row++)
            if (fill_cell(json_array_get(rows, row), &columns[i], &cell))
                widths[i] = MAX(widths[i], width_of(cell.data));
        if (widths[i] > 0 || !columns[i].optional)
            widths[i] = MAX(widths[i], width_of(columns[i].title));
    }
    print_row(NULL, columns, widths);
    for (size_t row = 0; row < json_array_size(rows); row++)
        print_row(json_array_get(rows, row), columns, widths);
}

static void print_fields(const json_t *object, const struct column *columns)
{
    int width = 0;
    auto_buf cell = {0};
    for (const struct column *it = columns; it->title; it++)
        if (fill_cell(object, it, &cell) || !it->optional)
            width = MAX(width, width_of(it->title));
    for (const struct column *it = columns; it->title; it++)
        if (fill_cell(object, it, &cell) || !it->optional)
            printf("%s%-*s%s  %s\n", style(STYLE_BOLD), width, it->title, style(STYLE_PLAIN),
                   cell.data);
}

void print_report(const struct args *args, const json_t *value, const struct column *columns)
{
    if (args_value(args, "json"))
        print_json(value);
    else if (json_is_array(value))
        print_table(value, columns);
    else
        print_fields(value, columns);
}
