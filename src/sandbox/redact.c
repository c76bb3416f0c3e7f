#include "sandbox/redact.h"

#include <strings.h>

#include "base/text.h"

/* Hiding shorter values, such as "1", would hide too much else. */
#define SECRET_MIN 4
#define KEPT_MAX (8 * KIB)
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

/* `hidden` has a byte for each of the text's. */
static void hide(char *hidden, size_t at, size_t len)
{
    memset(hidden + at, 1, len);
}

static bool announces_secret(const char *word, size_t len)
{
    static const char *const endings[] = {"password", "passwd", "pass",       "secret",
                                          "token",    "key",    "credentials"};
    for (size_t i = 0; i < ARRAY_LEN(endings); i++)
        if (len >= strlen(endings[i]) &&
            strncasecmp(word + len - strlen(endings[i]), endings[i], strlen(endings[i])) == 0)
            return true;
    return false;
}

static bool is_word(const char *word, size_t len, const char *wanted)
{
    return len == strlen(wanted) && strncasecmp(word, wanted, len) == 0;
}

/* A value ends at its closing quote, or without quotes at a space. */
static void hide_value(const char *text, size_t at, char *hidden)
{
    at += strspn(text + at, " ");
    bool quoted = text[at] == '"' || text[at] == '\'';
    const char *ends = quoted ? (char[]){text[at], '\0'} : " \n\"'&;";
    hide(hidden, at + quoted, strcspn(text + at + quoted, ends));
}

/* Returns whether `word` begins NAME=value. The SDKs pass another user's variables that way. */
static bool hide_variable(const char *text, size_t at, size_t len, char *hidden)
{
    const char *word = text + at;
    bool shouts = len == strspn(word, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
    if (len == 0 || word[len] != '=' || *word == '-' || (at > 0 && !shouts))
        return false;
    if (at == 0 && word[len + 1] != '\'' && word[len + 1] != '"')
        hide(hidden, len + 1, strlen(word + len + 1));
    else
        hide_value(text, at + len + 1, hidden);
    return true;
}

/* What stands before the last "@" of a URL's authority. */
static void hide_user_info(const char *text, size_t at, char *hidden)
{
    const char *last = memrchr(text + at, '@', strcspn(text + at, "/ "));
    hide(hidden, at, last ? (size_t)(last - text) - at : 0);
}

/* `next` is what follows the word, or its closing quote. */
static bool precedes_secret(const char *word, size_t len, char next, bool is_secret_flag)
{
    if (word[len] != ' ')
        return next == '=' ? is_secret_flag || announces_secret(word, len)
                           : next == ':' && announces_secret(word, len);
    if (is_word(word, len, "-u"))
        return word[len + 1 + strcspn(word + len + 1, " :")] == ':';
    return is_secret_flag || is_word(word, len, "bearer") || is_word(word, len, "basic");
}

/* Returns whether the next argument is a secret, as after a lone --password. */
static bool hide_announced(const char *text, char *hidden)
{
    for (size_t at = 0, len; text[at]; at += MAX(len, 1)) {
        const char *word = text + at;
        len = strspn(word, NAME_CHARACTERS);
        size_t end = at + len + (word[len] == '"');
        bool flag = *word == '-' && (announces_secret(word, len) || is_word(word, len, "--user"));
        bool is_header = word[len] == ':' &&
                         (is_word(word, len, "authorization") || is_word(word, len, "cookie"));
        if (flag && !word[len])
            return true;
        if (hide_variable(text, at, len, hidden))
            continue;
        if (is_header)
            hide(hidden, end + 1, strcspn(text + end + 1, "\"'\n"));
        else if (precedes_secret(word, len, text[end], flag))
            hide_value(text, end + 1, hidden);
        else if (text_after(word, "eyJ")) /* a JWT */
            hide(hidden, at, len = strspn(word, NAME_CHARACTERS "."));
        else if (text_after(word, "://"))
            hide_user_info(text, at + 3, hidden);
    }
    return false;
}

static void hide_known(const char *text, size_t shown, const json_t *secrets, char *hidden)
{
    for (size_t i = 0; i < json_array_size(secrets); i++) {
        const char *secret = json_string_value(json_array_get(secrets, i));
        size_t len = json_string_length(json_array_get(secrets, i));
        for (const char *at = text;
             len >= SECRET_MIN && (at = strstr(at, secret)) && at < text + shown; at += len)
            hide(hidden, (size_t)(at - text), len);
    }
}

static json_t *show(const char *text, size_t shown, const char *hidden)
{
    auto_buf out = {0};
    for (size_t i = 0; i < shown; i++) {
        if (!hidden[i])
            buf_add(&out, text + i, 1);
        else if (i == 0 || !hidden[i - 1])
            buf_add_text(&out, "[hidden]");
    }
    buf_add_text(&out, text[shown] ? "[cut]" : "");
    return json_string(out.data);
}

json_t *redact_arguments(const json_t *arguments, const json_t *secrets)
{
    json_t *redacted = json_array();
    size_t room = KEPT_MAX;
    bool announced = false;
    for (size_t i = 0; i < json_array_size(arguments); i++) {
        if (room == 0) {
            json_array_append_new(redacted, json_string("[cut]"));
            break;
        }
        const char *text = json_string_value(json_array_get(arguments, i));
        size_t len = strlen(text), shown = MIN(len, room);
        while (shown > 0 && (text[shown] & 0xc0) == 0x80)
            shown--;
        room -= MIN(room, len + 1);

        auto_free char *hidden = must(calloc(len + 1, 1));
        /* curl's -u has a password only with a colon; sudo's never has. */
        bool logs_in = i > 0 && strchr(text, ':') &&
                       text_equal(json_string_value(json_array_get(arguments, i - 1)), "-u");
        hide(hidden, 0, announced || logs_in ? len : 0);
        announced = hide_announced(text, hidden);
        hide_known(text, shown, secrets, hidden);
        json_array_append_new(redacted, show(text, shown, hidden));
    }
    return redacted;
}
