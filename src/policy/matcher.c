#include "policy/matcher.h"

#include <ctype.h>

#include "policy/shape.h"
#include "policy/target.h"

static const char *const kind_names[] = {
    [MATCHER_EXACT] = "exact", [MATCHER_PREFIX] = "startsWith", [MATCHER_REGEX] = "regex", NULL};

static void spell_path(struct matcher *matcher, const char *path)
{
    for (const char *at = path; *at; at++) {
        uint8_t c = (uint8_t)*at;
        if (c <= ' ' || c > '~')
            buf_printf(&matcher->text, "%%%02X", c);
        else
            buf_add(&matcher->text, at, 1);
    }
    path_decode(bytes_of_text(path), &matcher->decoded);
}

int matcher_parse(struct matcher *matcher, const json_t *value, enum matcher_subject subject,
                  const char *field, struct error *err)
{
    if (!value)
        return 0;
    if (shape_object(value, kind_names + MATCHER_EXACT, field, err) < 0)
        return -1;
    size_t count = 0;
    for (enum matcher_kind kind = MATCHER_EXACT; kind <= MATCHER_REGEX; kind++) {
        if (shape_member(value, kind_names[kind])) {
            matcher->kind = kind;
            count++;
        }
    }
    if (count != 1)
        return fail_input(err, "%s must have exactly one of exact, startsWith and regex", field);

    const char *name = kind_names[matcher->kind];
    const char *inner = PATH("%s.%s", field, name);
    const char *text = shape_text(shape_member(value, name), MATCHER_TEXT_MAX, inner, err);
    if (!text)
        return -1;
    matcher->subject = subject;
    if (matcher->kind == MATCHER_REGEX) {
        matcher->regex = regex_compile(text, subject == MATCHER_OF_HEADER_NAME, inner, err);
        return matcher->regex ? 0 : -1;
    }
    /* A rule that blocks would then block nothing, in silence. */
    if (subject == MATCHER_OF_PATH &&
        ((*text && *text != '/' && strcmp(text, "*") != 0) || strchr(text, '?')))
        return fail_input(err, "%s can match no path: one begins with / and has no query", inner);
    if (subject == MATCHER_OF_PATH)
        spell_path(matcher, text);
    else
        buf_add_text(&matcher->text, text);
    return 0;
}

void matcher_free(struct matcher *matcher)
{
    buf_free(&matcher->text);
    buf_free(&matcher->decoded);
    regex_free(&matcher->regex);
}

static bool is_in_escape(const char *text, size_t i)
{
    return (i >= 1 && text[i - 1] == '%') || (i >= 2 && text[i - 2] == '%');
}

static bool has_literal(const struct matcher *matcher, const struct buf *wanted, struct bytes text)
{
    if (matcher->kind == MATCHER_EXACT ? text.len != wanted->len : text.len < wanted->len)
        return false;
    for (size_t i = 0; i < wanted->len; i++) {
        uint8_t c = (uint8_t)wanted->data[i];
        if (c == text.at[i])
            continue;
        bool ignores_case =
            matcher->subject == MATCHER_OF_HEADER_NAME ||
            (matcher->subject == MATCHER_OF_PATH && isxdigit(c) && is_in_escape(wanted->data, i));
        if (!ignores_case || tolower(c) != tolower(text.at[i]))
            return false;
    }
    return true;
}

int matcher_test(const struct matcher *matcher, struct bytes text, struct error *err)
{
    if (matcher->kind == MATCHER_REGEX)
        return regex_search(matcher->regex, text, err);
    return matcher->kind == MATCHER_ANY || has_literal(matcher, &matcher->text, text);
}

int matcher_test_decoded_path(const struct matcher *matcher, struct bytes path, struct error *err)
{
    if (matcher->decoded.len > 0 && has_literal(matcher, &matcher->decoded, path))
        return 1;
    return matcher_test(matcher, path, err);
}
