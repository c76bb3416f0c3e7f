#include "mcp/schema.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/text.h"

#define VARIABLES_MAX 256

static bool is_offered(const struct member *member, const struct grant *grant)
{
    return member->need != IF_SUDO_IS_ALLOWED || grant->allows_sudo;
}

static json_t *describe_member(const struct member *member, const struct grant *grant)
{
    static const char *const types[] = {"string",  "string", "string", "integer",
                                        "boolean", "object", "array"};
    json_t *schema =
        JSON("{ss ss*}", "type", types[member->type], "description", member->description);
    if (member->type == MEMBER_INT && member->max) {
        json_put_int(schema, "minimum", member->min);
        json_put_int(schema, "maximum", member->max);
    } else if (member->type == MEMBER_CHOICE) {
        json_t *choices = json_array();
        for (const char *const *choice = member->choices; *choice; choice++)
            json_array_append_new(choices, json_string(*choice));
        json_object_set_new(schema, "enum", choices);
    } else if (member->type == MEMBER_ENV) {
        json_object_set_new(schema, "additionalProperties", JSON("{ss}", "type", "string"));
    } else if (member->type == MEMBER_LIST) {
        json_object_set_new(schema, "items", schema_describe(member->members, grant));
    }
    return schema;
}

json_t *schema_describe(const struct member *members, const struct grant *grant)
{
    json_t *properties = json_object();
    auto_json *required = json_array();
    for (const struct member *member = members; member->name; member++) {
        if (is_offered(member, grant))
            json_object_set_new(properties, member->name, describe_member(member, grant));
        if (member->need == REQUIRED)
            json_array_append_new(required, json_string(member->name));
    }
    return JSON("{ss so sO* sb}", "type", "object", "properties", properties, "required",
                json_array_size(required) > 0 ? required : NULL, "additionalProperties", false);
}

static bool is_text(const json_t *value)
{
    return json_is_string(value) && strlen(json_string_value(value)) == json_string_length(value);
}

static bool is_variable_name(const char *name)
{
    const char *end = name;
    while (isalnum((unsigned char)*end) || *end == '_')
        end++;
    return *name && !*end && !isdigit((unsigned char)*name);
}

static int check_env(const char *label, json_t *env, struct error *err)
{
    if (!json_is_object(env) || json_object_size(env) > VARIABLES_MAX)
        return fail_input(err, "%s must be an object of up to %d strings", label, VARIABLES_MAX);
    const char *name;
    json_t *value;
    json_object_foreach (env, name, value) {
        if (!is_variable_name(name))
            return fail_input(err, "%s: \"%.64s\" is not a variable's name", label, name);
        if (!is_text(value))
            return fail_input(err, "%s.%.64s must be a string without NUL", label, name);
    }
    return 0;
}

static int check_choice(const struct member *member, const json_t *value, struct error *err)
{
    auto_buf all = {0};
    for (const char *const *choice = member->choices; *choice; choice++) {
        if (is_text(value) && text_equal(json_string_value(value), *choice))
            return 0;
        buf_printf(&all, "%s\"%s\"", all.len ? " or " : "", *choice);
    }
    return fail_input(err, "%s must be %s", member->name, buf_text(&all));
}

static int check_int(const struct member *member, json_t *arguments, struct error *err)
{
    const json_t *value = json_object_get(arguments, member->name);
    int64_t number;
    if (!json_to_int(value, &number) || number < member->min || number > member->max)
        return fail_input(err, "%s must be an integer from %" PRId64 " to %" PRId64, member->name,
                          member->min, member->max);
    json_put_int(arguments, member->name, number);
    return 0;
}

static int check_member(const struct member *member, json_t *arguments, struct error *err)
{
    json_t *value = json_object_get(arguments, member->name);
    int64_t len = (int64_t)json_string_length(value);
    switch (member->type) {
    case MEMBER_TEXT:
        if (is_text(value) && len > 0 && len <= member->max)
            return 0;
        return fail_input(err, "%s must be a string of 1 to %" PRId64 " bytes, without NUL",
                          member->name, member->max);
    case MEMBER_DATA:
        if (json_is_string(value) && len <= member->max)
            return 0;
        return fail_input(err, "%s must be a string of up to %" PRId64 " bytes", member->name,
                          member->max);
    case MEMBER_CHOICE:
        return check_choice(member, value, err);
    case MEMBER_INT:
        return check_int(member, arguments, err);
    case MEMBER_BOOL:
        return json_is_boolean(value) ? 0
                                      : fail_input(err, "%s must be true or false", member->name);
    case MEMBER_ENV:
        return check_env(member->name, value, err);
    case MEMBER_LIST:
        break;
    }
    return fail_input(err, "%s cannot be given", member->name);
}

static int check_known(const struct member *members, const struct grant *grant, const char *name,
                       struct error *err)
{
    auto_buf known = {0};
    for (const struct member *member = members; member->name; member++) {
        if (!is_offered(member, grant))
            continue;
        if (text_equal(member->name, name))
            return 0;
        buf_printf(&known, "%s%s", known.len ? ", " : "", member->name);
    }
    return fail_input(err, "there is no argument \"%.64s\"; this tool takes %s", name,
                      known.len ? known.data : "none");
}

int schema_check(const struct member *members, const struct grant *grant, json_t *arguments,
                 struct error *err)
{
    const char *name;
    json_t *value;
    json_object_foreach (arguments, name, value)
        if (check_known(members, grant, name, err) < 0)
            return -1;
    for (const struct member *member = members; member->name; member++) {
        value = json_object_get(arguments, member->name);
        /* Some models fill in every argument, with null or "" for those that they do not mean. */
        bool is_blank =
            !value || json_is_null(value) ||
            (member->need != REQUIRED && json_is_string(value) && json_string_length(value) == 0);
        if (is_blank && member->need == REQUIRED)
            return fail_input(err, "%s is required", member->name);
        if (is_blank)
            json_object_del(arguments, member->name);
        else if (check_member(member, arguments, err) < 0)
            return -1;
    }
    return 0;
}
