#include "core/findings.h"

static const struct db_column columns[] = {
    {"kind", DB_LONG_TEXT, offsetof(struct finding, kind), sizeof(char *)},
    {"name", DB_LONG_TEXT, offsetof(struct finding, name), sizeof(char *)},
    {"detail", DB_LONG_TEXT, offsetof(struct finding, detail), sizeof(char *)},
    {"number", DB_NUMBER, offsetof(struct finding, number), sizeof(int64_t)},
};

/* The query takes the place of a table's name. */
static const struct db_table findings = {"", sizeof(struct finding), columns, ARRAY_LEN(columns)};

int findings_list(struct core *core, const char *query, struct db_values args, struct db_rows *into,
                  struct error *err)
{
    auto_buf from = {0};
    buf_printf(&from, "(WITH found (kind, name, detail, number) AS (%s) SELECT * FROM found) AS q",
               query);
    auto_db db = store_read(core->store);
    return db_list(db, &findings, buf_text(&from), args, into, err);
}
