#include "firewall/overlap.h"

static struct bytes take_last_label(struct bytes *name)
{
    const uint8_t *dot = memrchr(name->at, '.', name->len);
    size_t before = dot ? (size_t)(dot - name->at) + 1 : 0;
    struct bytes label = bytes_of(name->at + before, name->len - before);
    name->len = before - (dot != NULL);
    return label;
}

static bool is_star(struct bytes label)
{
    return label.len == 1 && *label.at == '*';
}

/* A leading "*" goes on standing for labels once it is used up. No other label does. */
static bool next_label(const char *pattern, struct bytes *rest, struct bytes *ret)
{
    if (rest->len == 0 && *pattern != '*')
        return false;
    *ret = rest->len > 0 ? take_last_label(rest) : bytes_of_text("*");
    return true;
}

bool overlap_find(const char *a, const char *b, char out[HOST_NAME_SIZE])
{
    struct bytes rest_a = bytes_of_text(a), rest_b = bytes_of_text(b), label, other;
    size_t at = HOST_NAME_SIZE; /* it is written from its end */
    while (rest_a.len > 0 || rest_b.len > 0) {
        if (!next_label(a, &rest_a, &label) || !next_label(b, &rest_b, &other))
            return false;
        if (is_star(label))
            label = other;
        else if (!is_star(other) &&
                 (label.len != other.len || memcmp(label.at, other.at, label.len) != 0))
            return false;
        if (label.len >= at)
            return false;
        out[--at] = '.';
        at -= label.len;
        memcpy(out + at, label.at, label.len);
    }
    out[HOST_NAME_SIZE - 1] = '\0';
    memmove(out, out + at, HOST_NAME_SIZE - at);
    return true;
}
