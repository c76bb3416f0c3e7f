/* Installs the glue for Vercel's SDKs, and prints the variables that load it. */
#include <libgen.h>
#include <stdio.h>

#include "base/embed.h"
#include "base/text.h"
#include "cli/connection.h"
#include "cli/output.h"

EMBED(node_domain, "clients/node/domain.cjs")
EMBED(node_preload, "clients/node/preload.cjs")
EMBED(node_index, "clients/node/index.cjs")
EMBED(node_types, "clients/node/index.d.cts")
EMBED(node_proxy, "clients/node/proxy.cjs")
EMBED(node_proxy_types, "clients/node/proxy.d.cts")
EMBED(node_package, "clients/node/package.json")
EMBED(node_readme, "clients/node/README.md")
EMBED(python_module, "clients/python/sandlot/__init__.py")
EMBED(python_proxy, "clients/python/sandlot/proxy.py")
EMBED(python_marker, "clients/python/sandlot/py.typed")
EMBED(python_project, "clients/python/pyproject.toml")
EMBED(python_site, "clients/python/sitecustomize.py")
EMBED(python_readme, "clients/python/README.md")
EMBED(license, "LICENSE")

static const struct {
    const char *path; /* under clients/ */
    struct bytes (*content)(void);
} glue[] = {
    {"node/domain.cjs", node_domain},
    {"node/preload.cjs", node_preload},
    {"node/index.cjs", node_index},
    {"node/index.d.cts", node_types},
    {"node/proxy.cjs", node_proxy},
    {"node/proxy.d.cts", node_proxy_types},
    {"node/package.json", node_package},
    {"node/README.md", node_readme},
    {"node/LICENSE", license},
    {"python/sandlot/__init__.py", python_module},
    {"python/sandlot/proxy.py", python_proxy},
    {"python/sandlot/py.typed", python_marker},
    {"python/pyproject.toml", python_project},
    {"python/sitecustomize.py", python_site},
    {"python/README.md", python_readme},
    {"python/LICENSE", license},
};

/* Each would override the token, or its project, in some client. */
static const char *const overrides[] = {"VERCEL_OIDC_TOKEN_FILE", "VERCEL_AUTH_TOKEN",
                                        "VERCEL_TOKEN", "VERCEL_PROJECT_ID", "VERCEL_TEAM_ID"};

static int install_file(const char *path, struct bytes content, struct error *err)
{
    auto_buf present = {0};
    if (file_read(path, content.len, &present) == 0 && present.len == content.len &&
        memcmp(buf_text(&present), content.at, content.len) == 0)
        return 0;
    auto_free char *copy = must(strdup(path));
    if (dir_create(dirname(copy), 0700) < 0 || file_replace(path, content, 0644) < 0)
        return fail_internal(err, "write %s: %m", path);
    return 0;
}

/* Adds the variable's list without `ours`, so that it does not grow when it is evaluated twice. */
static void add_others(const char *variable, const char *ours, char separator, struct buf *out)
{
    const char *rest = getenv(variable);
    while (rest && *rest) {
        const char *after = text_after(rest, ours);
        bool is_ours = after && (!*after || *after == separator);
        const char *end = is_ours ? after : strchrnul(rest, separator);
        if (!is_ours)
            buf_printf(out, "%.*s%c", (int)(end - rest), rest, separator);
        rest = *end ? end + 1 : end;
    }
}

/* Ours is last, so that no other preload can undo it. */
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
    auto_buf all = {0};
    add_others("NODE_OPTIONS", option.data, ' ', &all);
    buf_add_text(&all, option.data);
    return json_string(all.data);
}

/* Ours is first, since Python runs only the first sitecustomize. */
static json_t *python_path(const char *folder)
{
    auto_buf all = {0};
    buf_printf(&all, "%s:", folder);
    add_others("PYTHONPATH", folder, ':', &all);
    return json_stringn(all.data, all.len - 1);
}

static void print_exports(json_t *variables)
{
    const char *name;
    json_t *value;
    json_object_foreach (variables, name, value) {
        auto_buf quoted = {0};
        if (json_is_null(value)) {
            printf("unset %s\n", name);
            continue;
        }
        format_quoted(json_string_value(value), &quoted);
        printf("export %s=%s\n", name, quoted.data);
    }
}

/*
 * A killed daemon has its lock, and so seems to serve, until its last thread has ended. By the time
 * that a call fails, the lock is free.
 */
static void outwait_dying_daemon(const struct home *home)
{
    struct error ignored;
    auto_client client = {0};
    if (!file_exists(HOME_LOGIN(home)) && client_open_local(home, &client, &ignored) == 0)
        json_decref(client_call(&client, "GET", "/health", NULL, &ignored));
}

static int print_env(const struct home *home, const struct args *args, struct error *err)
{
    const char *clients = PATH("%s/clients", home->state);
    /* Python would start without the glue, and talk to Vercel. */
    if (strchr(clients, ':'))
        return fail_input(err, "PYTHONPATH cannot hold SANDLOT_HOME, which has a colon in it");
    outwait_dying_daemon(home);
    auto_client client = {0};
    if (connect_with_token(home, args, HOME_TOKEN(home), &client, err) < 0)
        return -1;
    for (size_t i = 0; i < ARRAY_LEN(glue); i++)
        if (install_file(PATH("%s/%s", clients, glue[i].path), glue[i].content(), err) < 0)
            return -1;
    auto_json *variables =
        json_pack("{ss ss so so ss ss}", "SANDLOT_URL", client.url, "VERCEL_OIDC_TOKEN",
                  client.token, "NODE_OPTIONS", node_options(PATH("%s/node/preload.cjs", clients)),
                  "PYTHONPATH", python_path(PATH("%s/python", clients)),
                  "VERCEL_TELEMETRY_DISABLED", "1", "SANDBOX_SKIP_VERSION_CHECK", "1");
    if (!variables)
        return fail_input(err, "NODE_OPTIONS or PYTHONPATH is not UTF-8");
    if (*client.ca_file) {
        json_put_text(variables, "NODE_EXTRA_CA_CERTS", client.ca_file);
        json_put_text(variables, "SSL_CERT_FILE", client.ca_file);
    }
    for (size_t i = 0; i < ARRAY_LEN(overrides); i++)
        json_object_set_new(variables, overrides[i], json_null());
    if (args_value(args, "json"))
        print_json(variables);
    else
        print_exports(variables);
    return 0;
}

const struct verb verb_env = {
    .name = "env",
    .summary = "Print the variables that point Vercel's SDKs at Sandlot",
    .details =
        "Use it as: eval \"$(sandlot env)\". The token is the login's, or else the one for the\n"
        "project default. In JSON, null marks a variable to unset.\n",
    .flags = {token_flags, json_flags},
    .local = true,
    .run = print_env,
};
