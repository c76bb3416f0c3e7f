#include <stdio.h>

#include "base/embed.h"
#include "base/text.h"
#include "cli/verbs.h"

EMBED(node_preload, "clients/node/preload.cjs")

static int install_file(const char *path, struct bytes content, struct error *err)
{
    auto_buf present = {0};
    if (file_read(path, content.len, &present) == 0 && present.len == content.len &&
        memcmp(present.data, content.at, content.len) == 0)
        return 0;
    return file_replace(path, content, 0644) < 0 ? fail_internal(err, "write %s: %m", path) : 0;
}

/* Keeps the user's own options, and does not grow when it is evaluated twice. */
static json_t *node_options(const char *preload)
{
    auto_buf option = {0};
    buf_add_text(&option, "--require \"");
    for (const char *c = preload; *c; c++) {
        if (*c == '"' || *c == '\\')
            buf_add_text(&option, "\\");
        buf_add(&option, c, 1);
    }
    buf_add_text(&option, "\"");
    const char *present = getenv("NODE_OPTIONS");
    if (!present || !*present)
        return json_string(option.data);
    return strstr(present, option.data) ? json_string(present)
                                        : json_sprintf("%s %s", option.data, present);
}

static void print_export(const char *name, const char *value)
{
    printf("export %s='", name);
    for (; *value; value++)
        fputs(*value == '\'' ? "'\\''" : (char[]){*value, '\0'}, stdout);
    puts("'");
}

static int print_env(const struct home *home, const struct args *args, struct error *err)
{
    auto_client client = {0};
    const char *preload = PATH("%s/preload.cjs", home->state);
    if (connect_daemon(home, &client, err) < 0 || install_file(preload, node_preload(), err) < 0)
        return -1;
    json_t *options = node_options(preload);
    if (!options)
        return fail_input(err, "NODE_OPTIONS is not UTF-8");
    /* The last two would override the token, in the SDKs and in the CLI. */
    auto_json *variables =
        JSON("{ss ss so ss ss sn sn}", "SANDLOT_URL", client.url, "VERCEL_OIDC_TOKEN", client.token,
             "NODE_OPTIONS", options, "VERCEL_TELEMETRY_DISABLED", "1",
             "SANDBOX_SKIP_VERSION_CHECK", "1", "VERCEL_OIDC_TOKEN_FILE", "VERCEL_AUTH_TOKEN");
    if (args_value(args, "json")) {
        print_json(variables);
        return 0;
    }
    const char *name;
    json_t *value;
    json_object_foreach (variables, name, value) {
        if (json_is_null(value))
            printf("unset %s\n", name);
        else
            print_export(name, json_string_value(value));
    }
    return 0;
}

const struct verb verb_env = {
    .name = "env",
    .words = "",
    .summary = "Print the variables that point Vercel's SDKs at Sandlot",
    .details = "Use it as: eval \"$(sandlot env)\". In JSON, null marks a variable to unset.\n",
    .flags = {json_flags},
    .run = print_env,
};
