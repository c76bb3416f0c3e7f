#include "cli/sandbox_flags.h"

#include "base/text.h"

const struct flag create_flags[] = {
    {"name", 0, "NAME", "letters, digits, - and _"},
    {"vcpus", 0, "N", "virtual CPUs, each with 2048 MB of memory (2)"},
    {"timeout", 0, "TIME", "stop the sandbox after this long, such as 90s or 1h (5m)"},
    {"non-persistent", 0, NULL, "discard its files when it stops"},
    {0},
};

const struct flag env_flags[] = {
    {"env", 'e', "KEY=VALUE", "set a variable; may be repeated"},
    {0},
};

const struct flag command_flags[] = {
    {"workdir", 'w', "DIR", "the command's working directory"},
    {"sudo", 0, NULL, "run the command as root"},
    {0},
};

static int put_text(json_t *into, const char *key, const char *text, struct error *err)
{
    if (text && json_object_set_new(into, key, json_string(text)) < 0)
        return fail_usage(err, "%s is not UTF-8", key);
    return 0;
}

int put_duration(const struct args *args, const char *flag, json_t *into, const char *key,
                 struct error *err)
{
    const char *text = args_value(args, flag);
    int64_t ms;
    if (!text)
        return 0;
    if (!text_to_duration_ms(text, &ms))
        return fail_usage(err, "--%s needs a number and a unit, such as 90s or 5m, not \"%s\"",
                          flag, text);
    json_put_int(into, key, ms);
    return 0;
}

json_t *env_from_flags(const struct args *args, struct error *err)
{
    auto_json *env = json_object();
    for (size_t i = 0; i < args->flag_count; i++) {
        if (args->flags[i].flag != &env_flags[0])
            continue;
        auto_free char *pair = must(strdup(args->flags[i].value));
        char *value = pair;
        const char *key = strsep(&value, "=");
        if (!value || !*key) {
            error_set(err, 400, USAGE_ERROR, "--env needs KEY=VALUE");
            return NULL;
        }
        if (put_text(env, key, value, err) < 0)
            return NULL;
    }
    return TAKE(env);
}

json_t *create_request(const struct args *args, struct error *err)
{
    auto_json *request = JSON("{sb}", "persistent", !args_value(args, "non-persistent"));
    const char *vcpus = args_value(args, "vcpus");
    int64_t count;
    if (vcpus && !text_to_int(vcpus, 0, INT32_MAX, &count)) {
        error_set(err, 400, USAGE_ERROR, "--vcpus needs a number, not \"%s\"", vcpus);
        return NULL;
    }
    if (vcpus)
        json_object_set_new(request, "resources", JSON("{si}", "vcpus", (int)count));
    if (put_text(request, "name", args_value(args, "name"), err) < 0 ||
        put_duration(args, "timeout", request, "timeout", err) < 0)
        return NULL;
    return TAKE(request);
}

json_t *command_request(const struct args *args, const char *const *argv, struct error *err)
{
    json_t *env = env_from_flags(args, err);
    if (!env)
        return NULL;
    auto_json *request =
        JSON("{so sb s[]}", "env", env, "sudo", args_value(args, "sudo") != NULL, "args");
    if (put_text(request, "command", argv[0], err) < 0 ||
        put_text(request, "cwd", args_value(args, "workdir"), err) < 0)
        return NULL;
    for (size_t i = 1; argv[i]; i++) {
        if (json_array_append_new(json_object_get(request, "args"), json_string(argv[i])) < 0) {
            error_set(err, 400, USAGE_ERROR, "the command's argument %zu is not UTF-8", i);
            return NULL;
        }
    }
    return TAKE(request);
}
