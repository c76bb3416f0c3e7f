#include "cli/policy_file.h"

#include "base/file.h"
#include "base/text.h"
#include "cli/args.h"

#define FILE_MAX (2 * MIB)
#define WHITE_SPACE " \t\r\n"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* `text` is at the opening quote. */
static size_t string_length(const char *text)
{
    size_t len = 1;
    while (text[len] && text[len] != '"')
        len += text[len] == '\\' && text[len + 1] ? 2 : 1;
    return len + (text[len] != '\0');
}

static size_t comment_length(const char *text)
{
    if (text_after(text, "//"))
        return strcspn(text, "\r\n");
    const char *end = text_after(text, "/*") ? strstr(text + 2, "*/") : NULL;
    return end ? (size_t)(end - text) + 2 : 0;
}

/* People annotate lists, and leave a comma after the last item. Spaces keep errors in place. */
static void blank_comments_and_last_commas(char *at)
{
    char *comma = NULL;
    while (*(at += strspn(at, WHITE_SPACE))) {
        size_t comment = comment_length(at);
        if (comment > 0) {
            for (; comment > 0; comment--, at++)
                *at = *at == '\n' ? '\n' : ' ';
            continue;
        }
        if (comma && (*at == ']' || *at == '}'))
            *comma = ' ';
        comma = *at == ',' ? at : NULL;
        at += *at == '"' ? string_length(at) : 1;
    }
}

static int parse(const char *path, struct buf *content, json_t **ret, struct error *err)
{
    if (content->len == 0)
        return fail_usage(err, "%s is empty", path);
    char *text = content->data;
    if (strlen(text) != content->len)
        return fail_usage(err, "%s is not UTF-8; if it is UTF-16, save it as UTF-8", path);
    text += text_after(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    blank_comments_and_last_commas(text);
    json_error_t problem;
    auto_json *value = json_loads(text, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &problem);
    if (!value) {
        /* The parser goes on to quote the text, which may be a header's value. */
        const char *quote = strstr(problem.text, " near '");
        return fail_usage(err, "%s:%d:%d: not valid JSON: %.*s", path, problem.line, problem.column,
                          quote ? (int)(quote - problem.text) : INT_MAX, problem.text);
    }
    /* The SDKs write a mode as a bare string. */
    if (json_is_string(value))
        *ret = JSON("{sO}", "mode", value);
    else if (json_is_object(value))
        *ret = TAKE(value);
    else
        return fail_usage(err, "%s must hold an object, such as {\"allow\": [\"example.com\"]}",
                          path);
    return 0;
}

json_t *policy_file_read(const char *path, struct error *err)
{
    auto_buf content = {0};
    json_t *policy = NULL;
    if (file_read(path, FILE_MAX, &content) < 0)
        error_set(err, 400, USAGE_ERROR, "read %s: %m", path);
    else
        parse(path, &content, &policy, err);
    return policy;
}
