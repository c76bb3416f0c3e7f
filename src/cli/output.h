/* What verbs print. Text from a server or a guest is made printable on its way out. */
#pragma once

#include "base/json.h"
#include "cli/args.h"

extern const struct flag json_flags[], silent_flags[];

void print_json(const json_t *value);
void print_line(const char *text);

/* An escape sequence for stdout, or "" where colour is not wanted. */
enum style {
    STYLE_PLAIN,
    STYLE_BOLD,
    STYLE_DIM,
    STYLE_GOOD,
    STYLE_BAD
};
const char *style(enum style which);

/* Whether `fd` is a terminal that understands escape sequences. */
bool is_capable_terminal(int fd);

enum cell_kind {
    CELL_TEXT, /* any JSON */
    CELL_STATUS,
    CELL_DATE,
    /* These are aligned to the right. */
    CELL_NUMBER,
    CELL_MEGABYTES,
    CELL_BYTES,
    CELL_DURATION,
    CELL_AGE,
    CELL_TIME_LEFT,
    CELL_GB_HOURS, /* from MB × ms */
};

void cell_format(enum cell_kind kind, const json_t *value, struct buf *out);
void format_bytes(int64_t bytes, struct buf *out);
/* As one word for a shell. */
void format_quoted(const char *text, struct buf *out);

struct column {
    const char *title; /* NULL ends a table */
    const char *field;
    enum cell_kind kind;
    bool optional; /* left out if no row has it */
};

/*
 * Prints `value` as JSON if that was asked for. Otherwise an array becomes a table, and an object
 * a line for each column.
 */
void print_report(const struct args *args, const json_t *value, const struct column *columns);
