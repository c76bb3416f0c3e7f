#include "policy/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <ctype.h>
#include <pcre2.h>

#include "base/text.h"

#define REPEAT_MAX 1000 /* RE2's */
#define STEPS_MAX 250000
#define DEPTH_MAX 20000
#define HEAP_MAX_KIB 4096

struct regex {
    pcre2_code *code;
    pcre2_match_context *limits;
};

/*
 * Each copy function moves one construct from `*at` to `out`, spelled so that PCRE2 reads it as
 * RE2 would. It returns NULL, or else what is wrong.
 */
static const char *copy(const char **at, size_t len, struct buf *out)
{
    buf_add(out, *at, len);
    *at += len;
    return NULL;
}

static const char *copy_as(const char **at, size_t len, const char *spelling, struct buf *out)
{
    buf_add_text(out, spelling);
    *at += len;
    return NULL;
}

static bool is_among(char c, const char *set)
{
    return c && strchr(set, c);
}

static const char *copy_escape(const char **at, bool in_class, struct buf *out)
{
    const char *text = *at;
    char letter = text[1];
    if (!letter)
        return "it ends in a backslash";
    if (letter == 'Q' && !in_class) {
        const char *end = strstr(text + 2, "\\E");
        copy(at, end ? (size_t)(end - text) : strlen(text), out);
        return copy_as(at, end ? 2 : 0, "\\E", out);
    }
    if (letter == 'v')
        return copy_as(at, 2, "\\x0b", out);
    if (is_among(letter, "pPx") && text[2] == '{')
        return copy(at, strcspn(text, "}") + (strchr(text, '}') != NULL), out);
    size_t octal = MIN(3, strspn(text + 1, "01234567"));
    if (letter == '0' || octal > 1) {
        buf_printf(out, "\\o{%.*s}", (int)octal, text + 1);
        return copy_as(at, 1 + octal, "", out);
    }
    if (is_among(letter, "123456789gk"))
        return "RE2 has no backreferences";
    if (isalpha((uint8_t)letter) && !is_among(letter, "afnrtxdDsSwWpP") &&
        (in_class || !is_among(letter, "AzbB")))
        return "it has an escape that RE2 lacks";
    return copy(at, 2, out);
}

static const char *copy_class(const char **at, struct buf *out)
{
    copy(at, (*at)[1] == '^' ? 2 : 1, out);
    const char *problem = NULL;
    for (const char *first = *at; !problem && (**at != ']' || *at == first);) {
        const char *name = text_after(*at, "[:");
        const char *name_end = name ? name + strspn(name, "^abcdefghijklmnopqrstuvwxyz") : "";
        if (!**at) {
            problem = "a [ is not closed";
        } else if (**at == '\\') {
            problem = copy_escape(at, true, out);
        } else if (text_after(name_end, ":]")) {
            copy(at, (size_t)(name_end - *at) + 2, out);
        } else {
            /* PCRE2 has more meanings for these than RE2 has. */
            buf_add_text(out, is_among(**at, "[:.=") ? "\\" : "");
            copy(at, 1, out);
        }
    }
    return problem ? problem : copy(at, 1, out);
}

static const char *copy_group_start(const char **at, struct buf *out)
{
    if ((*at)[1] == '*')
        return "RE2 has no verbs";
    const char *rest = text_after(*at, "(?");
    if (!rest)
        return copy(at, 1, out);
    if (is_among(rest[0], "=!") || (rest[0] == '<' && is_among(rest[1], "=!")))
        return "RE2 has no lookahead or lookbehind";
    size_t flags = strspn(rest, "imsU-");
    if (is_among(rest[flags], ":)"))
        return copy(at, 2 + flags + 1, out);
    if (rest[0] == '<' || text_after(rest, "P<"))
        return copy(at, 2, out);
    return "it has a kind of group that RE2 lacks";
}

/* The length of the *, +, ?, {n}, {n,} or {n,m} at `text`, or 0. */
static size_t repeat_length(const char *text)
{
    if (is_among(*text, "*+?"))
        return 1;
    size_t len = *text == '{' ? 1 + strspn(text + 1, "0123456789") : 0;
    if (len < 2)
        return 0;
    if (text[len] == ',')
        len += 1 + strspn(text + len + 1, "0123456789");
    return text[len] == '}' ? len + 1 : 0;
}

static const char *copy_repeat(const char **at, size_t len, struct buf *out)
{
    const char *text = *at;
    for (size_t i = 0; i < len; i++)
        if (is_among(text[i], "{,") && strtoul(text + i + 1, NULL, 10) > REPEAT_MAX)
            return "RE2 repeats at most 1000 times";
    len += text[len] == '?';
    return repeat_length(text + len) ? "RE2 cannot repeat a repeat" : copy(at, len, out);
}

static const char *translate(const char *at, struct buf *out)
{
    const char *problem = NULL;
    while (*at && !problem) {
        size_t repeat = repeat_length(at);
        if (repeat)
            problem = copy_repeat(&at, repeat, out);
        else if (*at == '\\')
            problem = copy_escape(&at, false, out);
        else if (*at == '[')
            problem = copy_class(&at, out);
        else if (*at == '(')
            problem = copy_group_start(&at, out);
        else if (*at == '{')
            copy_as(&at, 1, "\\{", out);
        else
            copy(&at, 1, out);
    }
    return problem;
}

static pcre2_code *compile(const char *before, const char *pattern, const char *after,
                           uint32_t options, int *ret_problem)
{
    auto_buf whole = {0};
    buf_printf(&whole, "(*LF)%s%s%s", before, pattern, after);
    /* What a possessive repeat scans is not counted as steps. */
    options |= PCRE2_UTF | PCRE2_DOLLAR_ENDONLY | PCRE2_ALT_CIRCUMFLEX | PCRE2_NO_AUTO_CAPTURE |
               PCRE2_NO_AUTO_POSSESS;
    PCRE2_SIZE offset;
    return pcre2_compile((PCRE2_SPTR)whole.data, whole.len, options, ret_problem, &offset, NULL);
}

static bool is_anchored(const pcre2_code *code)
{
    uint32_t options = 0;
    pcre2_pattern_info(code, PCRE2_INFO_ALLOPTIONS, &options);
    return options & PCRE2_ANCHORED;
}

struct regex *regex_compile(const char *pattern, bool ignores_case, const char *field,
                            struct error *err)
{
    auto_buf translated = {0};
    const char *problem = translate(pattern, &translated);
    if (problem) {
        (void)fail_input(err, "%s is not a valid regex: %s", field, problem);
        return NULL;
    }
    uint32_t options = ignores_case ? PCRE2_CASELESS : 0;
    int number;
    pcre2_code *code = compile("", buf_text(&translated), "", options, &number);
    /* PCRE2 counts its steps afresh at each start in the text, so a search must have only one. */
    if (code && !is_anchored(code)) {
        pcre2_code_free(code);
        code = compile("\\A(?s:.*?)(?:", buf_text(&translated), ")", options, &number);
    }
    if (!code) {
        PCRE2_UCHAR message[256];
        pcre2_get_error_message(number, message, sizeof message);
        (void)fail_input(err, "%s is not a valid regex: %s", field, (const char *)message);
        return NULL;
    }
    struct regex *regex = NEW(struct regex);
    *regex = (struct regex){code, must(pcre2_match_context_create(NULL))};
    pcre2_set_match_limit(regex->limits, STEPS_MAX);
    pcre2_set_depth_limit(regex->limits, DEPTH_MAX);
    pcre2_set_heap_limit(regex->limits, HEAP_MAX_KIB);
    return regex;
}

void regex_free(struct regex **regex)
{
    if (!*regex)
        return;
    pcre2_code_free((*regex)->code);
    pcre2_match_context_free((*regex)->limits);
    free(TAKE(*regex));
}

static int run(const struct regex *regex, struct bytes text)
{
    pcre2_match_data *data = must(pcre2_match_data_create(1, NULL));
    int result = pcre2_match(regex->code, text.len ? text.at : (PCRE2_SPTR) "", text.len, 0, 0,
                             data, regex->limits);
    pcre2_match_data_free(data);
    return result;
}

/* A stray byte counts as a character, or it would let a request slip past a ".*". */
static void mend_utf8(struct bytes text, struct buf *out)
{
    while (text.len > 0) {
        const uint8_t *start = text.at;
        uint32_t character = UTF8_INVALID;
        if (!utf8_take(&text, &character))
            text.len = 0;
        if (character == UTF8_INVALID)
            buf_add_text(out, "\xef\xbf\xbd");
        else
            buf_add(out, start, (size_t)(text.at - start));
    }
}

int regex_search(const struct regex *regex, struct bytes text, struct error *err)
{
    int result = run(regex, text);
    if (result <= PCRE2_ERROR_UTF8_ERR1 && result >= PCRE2_ERROR_UTF8_ERR21) {
        auto_buf mended = {0};
        mend_utf8(text, &mended);
        result = run(regex, buf_bytes(&mended));
    }
    if (result < 0 && result != PCRE2_ERROR_NOMATCH)
        return fail_input(err, "the request takes a regex of the network policy past its limits");
    return result >= 0;
}
