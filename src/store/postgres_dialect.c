#include "store/postgres_dialect.h"

#include "base/text.h"

#define BY_BYTES " COLLATE \"C\""

/* A word, a $1, a quoted text, or one other character. */
static size_t token_length(const char *sql)
{
    if (*sql == '\'') {
        const char *end = strchr(sql + 1, '\'');
        return end ? (size_t)(end + 1 - sql) : strlen(sql);
    }
    size_t word = strspn(sql, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_$");
    return MAX(word, 1);
}

void pg_translate_schema(const char *sql, struct buf *out)
{
    for (size_t len; *sql; sql += len) {
        len = token_length(sql);
        buf_add(out, sql, len);
        if (len == strlen("TEXT") && text_after(sql, "TEXT"))
            buf_add_text(out, BY_BYTES);
    }
}

void pg_translate_statement(const char *sql, struct db_values args, struct buf *out)
{
    for (size_t len; *sql; sql += len) {
        len = token_length(sql);
        size_t number = *sql == '$' ? strtoul(sql + 1, NULL, 10) : 0;
        if (number > args.count)
            abort();
        if (number > 0 && args.items[number - 1].text)
            buf_printf(out, "($%zu" BY_BYTES ")", number);
        else
            buf_add(out, sql, len);
    }
}

void pg_translate_text(const char *text, struct buf *out)
{
    static const char replacement[] = "\xef\xbf\xbd";
    struct bytes rest = bytes_of_text(text);
    const uint8_t *unwritten = rest.at;
    while (rest.len > 0) {
        const uint8_t *at = rest.at;
        uint32_t character;
        bool is_whole = utf8_take(&rest, &character);
        if (is_whole && character != UTF8_INVALID)
            continue;
        buf_add(out, unwritten, (size_t)(at - unwritten));
        buf_add_text(out, replacement);
        if (!is_whole)
            return;
        unwritten = rest.at;
    }
    buf_add(out, unwritten, (size_t)(rest.at - unwritten));
}
