#include "config/keyfile.h"

#include <ctype.h>

#include "base/text.h"

static char *take_line(char **rest)
{
    char *line = *rest;
    char *end = line + strcspn(line, "\r\n");
    *rest = !*end ? NULL : end + (text_after(end, "\r\n") ? 2 : 1);
    *end = '\0';
    return line;
}

static int unquote(char **value, struct error *err)
{
    char *text = text_trim(*value);
    if (*text != '"' && *text != '\'') {
        for (char *hash = text; (hash = strchr(hash, '#')); hash++) {
            if (hash == text || isspace((unsigned char)hash[-1])) {
                *hash = '\0';
                break;
            }
        }
        *value = text_trim(text);
        return 0;
    }
    char *close = strchr(text + 1, *text);
    if (!close)
        return fail_input(err, "the quote is not closed");
    const char *after = text_trim(close + 1);
    if (*after && *after != '#')
        return fail_input(err, "text follows the closing quote");
    *close = '\0';
    *value = text + 1;
    return 0;
}

static int parse_line(char *line, keyfile_handler *handle, void *context, struct error *err)
{
    line = text_trim(line);
    if (!*line || *line == '#')
        return 0;
    char *value = line;
    char *key = strsep(&value, "=");
    if (!value)
        return fail_input(err, "expected `key = value`");
    if (text_after(key, "export ") || text_after(key, "export\t"))
        key += strlen("export");
    return unquote(&value, err) < 0 ? -1 : handle(text_trim(key), value, context, err);
}

int keyfile_parse(const char *name, struct bytes content, keyfile_handler *handle, void *context,
                  struct error *err)
{
    auto_buf copy = {0};
    buf_add(&copy, content.at, content.len);
    if (strlen(copy.data) != copy.len)
        return fail_input(err, "%s is not UTF-8 text; save it as UTF-8", name);

    char *rest = copy.data + (text_after(copy.data, "\xef\xbb\xbf") ? 3 : 0);
    for (int number = 1; rest; number++)
        if (parse_line(take_line(&rest), handle, context, err) < 0)
            return fail_context(err, "%s:%d", name, number);
    return 0;
}
