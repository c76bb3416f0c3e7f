/* What makes our SQL mean to PostgreSQL what it means to SQLite. Each appends to `out`. */
#pragma once

#include "store/db.h"

/* Columns and values of text compare by their bytes, whatever the database's collation. */
void pg_translate_schema(const char *sql, struct buf *out);
void pg_translate_statement(const char *sql, struct db_values args, struct buf *out);

/* PostgreSQL takes only UTF-8, so other bytes become U+FFFD. */
void pg_translate_text(const char *text, struct buf *out);
