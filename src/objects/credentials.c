#include "objects/credentials.h"

#include <strings.h>

#include "base/file.h"
#include "base/text.h"

#define FILE_MAX (256 * KIB)

/* The file has them in lower case. */
static const struct field {
    const char *name;
    size_t offset, size;
} fields[] = {
#define FIELD(name, member)                                                                        \
    {                                                                                              \
        name, offsetof(struct s3_credentials, member),                                             \
            sizeof(((struct s3_credentials *)0)->member)                                           \
    }
    FIELD("AWS_ACCESS_KEY_ID", id),
    FIELD("AWS_SECRET_ACCESS_KEY", secret),
    FIELD("AWS_SESSION_TOKEN", token),
};

static int set(struct s3_credentials *credentials, const struct field *field, const char *value,
               struct error *err)
{
    for (const char *c = value; *c; c++)
        if (*c <= ' ' || *c >= 0x7f)
            return fail_input(err, "%s has a space or a character that is not ASCII", field->name);
    if (!text_copy((char *)credentials + field->offset, field->size, value))
        return fail_input(err, "%s is over %zu characters", field->name, field->size - 1);
    return 0;
}

static int read_variables(struct s3_credentials *ret, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(fields); i++) {
        const char *value = getenv(fields[i].name);
        if (value && set(ret, &fields[i], value, err) < 0)
            return -1;
    }
    if (!*ret->id || !*ret->secret)
        return fail_input(err, "the object store needs keys: set object-store-credentials, or "
                               "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
    return 0;
}

static int read_assignment(char *line, struct s3_credentials *ret, struct error *err)
{
    const char *name = text_trim(strsep(&line, "="));
    for (size_t i = 0; line && i < ARRAY_LEN(fields); i++)
        if (strcasecmp(name, fields[i].name) == 0)
            return set(ret, &fields[i], text_trim(line), err);
    return 0;
}

static int read_file(const char *file, struct s3_credentials *ret, struct error *err)
{
    auto_buf text = {0};
    if (file_read(file, FILE_MAX, &text) < 0)
        return fail_input(err, "%m");
    const char *profile = getenv("AWS_PROFILE");
    const char *section = PATH("[%s]", profile && *profile ? profile : "default");
    bool is_inside = false;
    for (char *rest = text.data; rest;) {
        char *line = text_trim(strsep(&rest, "\n"));
        if (*line == '[')
            is_inside = text_after(line, section);
        else if (is_inside && read_assignment(line, ret, err) < 0)
            return -1;
    }
    if (!*ret->id || !*ret->secret)
        return fail_input(err, "it needs aws_access_key_id and aws_secret_access_key under %s",
                          section);
    return 0;
}

int s3_credentials_read(const char *file, struct s3_credentials *ret, struct error *err)
{
    *ret->id = *ret->secret = *ret->token = '\0';
    if (!*file)
        return read_variables(ret, err);
    return read_file(file, ret, err) < 0 ? fail_context(err, "object-store-credentials %s", file)
                                         : 0;
}
