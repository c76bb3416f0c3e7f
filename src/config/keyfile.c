#include "config/keyfile.h"

#include <ctype.h>

#include "base/text.h"

struct parser {
    char *rest; /* NULL after the last line */
    int line_number;
    bool dotenv;
};

static char *take_line(struct parser *parser)
{
    char *line = parser->rest;
    char *end = line + strcspn(line, "\r\n");
    parser->rest = !*end ? NULL : end + (text_after(end, "\r\n") ? 2 : 1);
    parser->line_number++;
    *end = '\0';
    return line;
}

/* Text that is copied from a web page has these where it shows spaces. */
#define NO_BREAK_SPACE "\xc2\xa0"

static char *skip_blanks(char *text)
{
    while (isspace((unsigned char)*text) || text_after(text, NO_BREAK_SPACE))
        text += isspace((unsigned char)*text) ? 1 : strlen(NO_BREAK_SPACE);
    return text;
}

static char *trim(char *text)
{
    char *begin = skip_blanks(text), *end = begin;
    for (char *next; *(next = skip_blanks(end));)
        end = next + 1;
    *end = '\0';
    return begin;
}

static void take_bare(char *text, struct buf *value)
{
    for (char *hash = text; (hash = strchr(hash, '#')); hash++) {
        if (hash == text || isspace((unsigned char)hash[-1])) {
            *hash = '\0';
            break;
        }
    }
    buf_add_text(value, trim(text));
}

/* `text` begins with the opening quote. */
static int take_quoted(struct parser *parser, char *text, struct buf *value, struct error *err)
{
    static const char escaped[] = "nr\"\\", meant[] = "\n\r\"\\";
    char quote = *text++;
    while (*text != quote) {
        bool may_escape = parser->dotenv && quote == '"' && *text == '\\' && text[1];
        const char *escape = may_escape ? strchr(escaped, text[1]) : NULL;
        if (*text) {
            buf_add(value, escape ? &meant[escape - escaped] : text, 1);
            text += escape ? 2 : 1;
        } else if (parser->dotenv && parser->rest) {
            buf_add_text(value, "\n");
            text = take_line(parser);
        } else {
            return fail_input(err, "the quote is not closed");
        }
    }
    const char *after = trim(text + 1);
    return *after && *after != '#' ? fail_input(err, "text follows the closing quote") : 0;
}

static int parse_entry(struct parser *parser, keyfile_handler *handle, void *context,
                       struct error *err)
{
    char *text = skip_blanks(take_line(parser));
    if (!*text || *text == '#')
        return 0;
    char *key = strsep(&text, "=");
    if (!text)
        return fail_input(err, "expected `key = value`");
    if (text_after(key, "export ") || text_after(key, "export\t"))
        key += strlen("export");
    text = skip_blanks(text);
    auto_buf value = {0};
    if (*text != '"' && *text != '\'')
        take_bare(text, &value);
    else if (take_quoted(parser, text, &value, err) < 0)
        return -1;
    return handle(trim(key), buf_text(&value), context, err);
}

static int parse(const char *name, struct bytes content, bool dotenv, keyfile_handler *handle,
                 void *context, struct error *err)
{
    auto_buf copy = {0};
    buf_add(&copy, content.at, content.len);
    if (strlen(copy.data) != copy.len)
        return fail_input(err, "%s is not UTF-8 text; save it as UTF-8", name);

    struct parser parser = {copy.data + (text_after(copy.data, "\xef\xbb\xbf") ? 3 : 0), 0, dotenv};
    while (parser.rest) {
        int first_line = parser.line_number + 1;
        if (parse_entry(&parser, handle, context, err) < 0)
            return fail_context(err, "%s:%d", name, first_line);
    }
    return 0;
}

int keyfile_parse(const char *name, struct bytes content, keyfile_handler *handle, void *context,
                  struct error *err)
{
    return parse(name, content, false, handle, context, err);
}

int keyfile_parse_dotenv(const char *name, struct bytes content, keyfile_handler *handle,
                         void *context, struct error *err)
{
    return parse(name, content, true, handle, context, err);
}
