#include "objects/xml.h"

#include "base/file.h"

/* Takes all up to the end of `mark`, and returns what came before it. */
static bool take_through(struct bytes *in, const char *mark, struct bytes *ret)
{
    const uint8_t *found = in->len > 0 ? memmem(in->at, in->len, mark, strlen(mark)) : NULL;
    struct bytes taken;
    return found && bytes_take(in, (size_t)(found - in->at), ret) &&
           bytes_take(in, strlen(mark), &taken);
}

bool xml_take(struct bytes *in, const char *name, struct bytes *ret)
{
    const char *opening = PATH("<%s", name);
    struct bytes before, attributes;
    while (take_through(in, opening, &before) && take_through(in, ">", &attributes)) {
        if (attributes.len > 0 && !strchr(" \t\r\n/", *attributes.at))
            continue;
        if (attributes.len == 0 || attributes.at[attributes.len - 1] != '/')
            return take_through(in, PATH("</%s>", name), ret);
        *ret = bytes_of(in->at, 0);
        return true;
    }
    return false;
}

bool xml_has(struct bytes in, const char *name)
{
    struct bytes content;
    return xml_take(&in, name, &content);
}

/* What follows an ampersand. Returns 0 unless it stands for an ASCII character. */
static char take_reference(struct bytes *in)
{
    static const struct {
        const char *name;
        char character;
    } named[] = {{"amp", '&'}, {"lt", '<'}, {"gt", '>'}, {"quot", '"'}, {"apos", '\''}};
    struct bytes found;
    char name[12] = "", *end;
    if (!take_through(in, ";", &found) || found.len >= sizeof name)
        return 0;
    memcpy(name, found.at, found.len);
    for (size_t i = 0; i < ARRAY_LEN(named); i++)
        if (strcmp(name, named[i].name) == 0)
            return named[i].character;
    long code = name[1] == 'x' ? strtol(name + 2, &end, 16) : strtol(name + 1, &end, 10);
    return (char)(*name == '#' && !*end && code > 0 && code < 0x80 ? code : 0);
}

static bool decode(struct bytes text, char *out, size_t size)
{
    size_t len = 0;
    for (struct bytes next; bytes_take(&text, 1, &next);) {
        char c = (char)(*next.at == '&' ? take_reference(&text) : *next.at);
        if (!c || *next.at == '<' || len + 1 == size)
            return false;
        out[len++] = c;
    }
    out[len] = '\0';
    return true;
}

bool xml_text(struct bytes in, const char *name, char *out, size_t size)
{
    struct bytes text;
    if (xml_take(&in, name, &text) && decode(text, out, size))
        return true;
    *out = '\0';
    return false;
}
