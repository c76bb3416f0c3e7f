#include "corpus.h"

#include <zlib.h>

static bool read_whole(const char *path, struct buf *into)
{
    gzFile file = gzopen(path, "re");
    int n = -1;
    while (file && (n = gzread(file, buf_reserve(into, 64 * KIB), 64 * KIB)) > 0)
        buf_grew(into, (size_t)n);
    return gzclose(file) == Z_OK && n == 0;
}

static void unescape(const char *text, struct buf *out)
{
    while (*text) {
        char c = *text++;
        if (c == '\\' && *text == 'x' && text[1] && text[2]) {
            c = (char)strtoul((char[]){text[1], text[2], 0}, NULL, 16);
            text += 3;
        } else if (c == '\\' && *text) {
            c = (char)(*text == 'n' ? '\n' : *text == 'r' ? '\r' : *text);
            text++;
        }
        buf_add(out, &c, 1);
    }
}

static void visit_words(char *words, const struct corpus_visitor *visitor)
{
    for (const char *word; visitor->word && (word = strsep(&words, " "));) {
        auto_buf data = {0};
        unescape(word, &data);
        if (data.len > 0)
            visitor->word(buf_bytes(&data));
    }
}

bool corpus_read(const char *path, const struct corpus_visitor *visitor)
{
    auto_buf text = {0};
    auto_buf input = {0};
    if (!read_whole(path, &text))
        return false;
    buf_add_text(&text, "\n\n");
    char *rest = text.data, *line;
    for (int number = 1, first = 1; (line = strsep(&rest, "\n")); number++) {
        first = input.len > 0 ? first : number;
        if (*line == '=') {
            visit_words(line + 1, visitor);
        } else if (*line && *line != '#') {
            unescape(line, &input);
        } else if (!*line && input.len > 0) {
            visitor->input(buf_bytes(&input), first);
            buf_clear(&input);
        }
    }
    return true;
}

void corpus_escape(struct bytes data, struct buf *out)
{
    for (size_t i = 0; i < data.len; i++) {
        uint8_t c = data.at[i];
        if (c == '\n' || c == '\r')
            buf_add_text(out, c == '\n' ? "\\n" : "\\r");
        else if (c < ' ' || c > '~' || c == '\\' || (i == 0 && (c == '#' || c == '=')))
            buf_printf(out, "\\x%02x", c);
        else
            buf_add(out, &c, 1);
    }
}
