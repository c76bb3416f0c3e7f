#include "cli/policy_file.h"

#include "base/file.h"
#include "base/text.h"
#include "cli/args.h"

#define FILE_MAX (2 * MIB)

static int parse(const char *path, const struct buf *content, json_t **ret, struct error *err)
{
    const char *text = buf_text(content);
    if (strlen(text) != content->len)
        return fail_usage(err, "%s is not UTF-8; if it is UTF-16, save it as UTF-8", path);
    const char *after_mark = text_after(text, "\xef\xbb\xbf");
    json_error_t problem;
    auto_json *value = json_loads(after_mark ? after_mark : text,
                                  JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &problem);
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
