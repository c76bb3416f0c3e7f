#include "policy/name.h"

#define LABEL_MAX 63
#define DIGITS "0123456789"

/* Resolvers and URL parsers read a name that ends in a number as an IPv4 address. */
static bool is_number(const char *label)
{
    if (strncmp(label, "0x", 2) == 0)
        return !label[2 + strspn(label + 2, DIGITS "abcdef")];
    return !label[strspn(label, DIGITS)];
}

static bool normalise(struct bytes text, bool has_wildcards, char out[HOST_NAME_SIZE])
{
    if (text.len > 0 && text.at[text.len - 1] == '.')
        text.len--;
    if (text.len == 0 || text.len >= HOST_NAME_SIZE || memchr(text.at, 0, text.len))
        return false;
    char name[HOST_NAME_SIZE] = {0};
    for (size_t i = 0; i < text.len; i++)
        name[i] = (char)(text.at[i] >= 'A' && text.at[i] <= 'Z' ? text.at[i] | 0x20 : text.at[i]);

    for (const char *label = name;;) {
        size_t len = has_wildcards && *label == '*'
                         ? 1
                         : strspn(label, DIGITS "abcdefghijklmnopqrstuvwxyz-_");
        if (len == 0 || len > LABEL_MAX || (label[len] ? label[len] != '.' : is_number(label)))
            return false;
        if (!label[len])
            break;
        label += len + 1;
    }
    memcpy(out, name, text.len + 1);
    return true;
}

bool name_normalise(struct bytes name, char out[HOST_NAME_SIZE])
{
    return normalise(name, false, out);
}

bool pattern_normalise(const char *pattern, char out[HOST_NAME_SIZE])
{
    return normalise(bytes_of_text(pattern), true, out);
}

/* Takes the last label off `rest`, which is empty once there are no more. */
static struct bytes take_label(struct bytes *rest)
{
    const uint8_t *dot = memrchr(rest->at, '.', rest->len);
    size_t start = dot ? (size_t)(dot - rest->at) + 1 : 0;
    struct bytes label = bytes_of(rest->at + start, rest->len - start);
    rest->len = dot ? start - 1 : 0;
    return label;
}

static bool is_wildcard(struct bytes label)
{
    return label.len == 1 && label.at[0] == '*';
}

/* A wildcard of `inner` is passed only by one of `outer`, and a leading one only by its like. */
bool pattern_covers(const char *outer, const char *inner)
{
    struct bytes outer_rest = bytes_of_text(outer);
    struct bytes inner_rest = bytes_of_text(inner);
    while (outer_rest.len > 0 && inner_rest.len > 0) {
        struct bytes wanted = take_label(&outer_rest);
        struct bytes label = take_label(&inner_rest);
        if (is_wildcard(wanted) && outer_rest.len == 0)
            return true;
        if (!is_wildcard(wanted) &&
            (wanted.len != label.len || memcmp(wanted.at, label.at, label.len) != 0))
            return false;
    }
    return outer_rest.len == 0 && inner_rest.len == 0;
}

bool pattern_matches(const char *pattern, const char *name)
{
    return pattern_covers(pattern, name);
}

static size_t count_literal_labels(const char *pattern)
{
    size_t count = 0;
    for (struct bytes rest = bytes_of_text(pattern); rest.len > 0;)
        count += !is_wildcard(take_label(&rest));
    return count;
}

/* More labels spelled out win; then the one whose wildcard is further left; then the longer. */
bool pattern_is_narrower(const char *a, const char *b)
{
    size_t a_count = count_literal_labels(a);
    size_t b_count = count_literal_labels(b);
    if (a_count != b_count)
        return a_count > b_count;
    struct bytes a_rest = bytes_of_text(a);
    struct bytes b_rest = bytes_of_text(b);
    while (a_rest.len > 0 && b_rest.len > 0) {
        bool a_is_wild = is_wildcard(take_label(&a_rest));
        bool b_is_wild = is_wildcard(take_label(&b_rest));
        if (a_is_wild != b_is_wild)
            return b_is_wild;
    }
    return a_rest.len > 0;
}
