#include "registry/challenge.h"

#include <strings.h>

#define BLANKS " \t"

void bearer_challenge_free(struct bearer_challenge *challenge)
{
    buf_free(&challenge->realm);
    buf_free(&challenge->service);
    buf_free(&challenge->scope);
}

/* Takes a token or a quoted string, and returns what follows. */
static const char *take_value(const char *at, struct buf *out)
{
    buf_clear(out);
    if (*at != '"') {
        buf_add(out, at, strcspn(at, "," BLANKS));
        return at + out->len;
    }
    for (at++; *at && *at != '"'; at++) {
        at += *at == '\\' && at[1];
        buf_add(out, at, 1);
    }
    return at + (*at == '"');
}

static bool is_word(struct bytes word, const char *wanted)
{
    return word.len == strlen(wanted) && strncasecmp((const char *)word.at, wanted, word.len) == 0;
}

static struct buf *parameter_of(struct bearer_challenge *challenge, struct bytes name)
{
    return is_word(name, "realm")     ? &challenge->realm
           : is_word(name, "service") ? &challenge->service
           : is_word(name, "scope")   ? &challenge->scope
                                      : NULL;
}

/* Commas part both challenges and their parameters. A word with no "=" begins a challenge. */
bool bearer_challenge_find(const char *header, struct bearer_challenge *ret)
{
    auto_buf ignored = {0};
    bool found = false;
    for (const char *at = header; *(at += strspn(at, "," BLANKS));) {
        struct bytes word = bytes_of(at, strcspn(at, "=," BLANKS));
        at += word.len + strspn(at + word.len, BLANKS);
        if (*at == '=') {
            struct buf *parameter = found ? parameter_of(ret, word) : NULL;
            at = take_value(at + 1 + strspn(at + 1, BLANKS), parameter ? parameter : &ignored);
        } else if (found) {
            break;
        } else {
            found = is_word(word, "Bearer");
        }
    }
    return found;
}
