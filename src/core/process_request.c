#include "core/process_request.h"

#define GUEST_TRUST "/etc/ssl/certs/ca-certificates.crt"

/* These programs bring their own trust, which lacks the sandbox's authority. */
static void point_at_trust(json_t *env)
{
    static const char *const names[] = {
        "SSL_CERT_FILE",
        "CURL_CA_BUNDLE",
        "REQUESTS_CA_BUNDLE",
        "AWS_CA_BUNDLE",
        "GIT_SSL_CAINFO",
        "NPM_CONFIG_CAFILE",
        "NODE_EXTRA_CA_CERTS",
        "CARGO_HTTP_CAINFO",
        "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
        "PIP_CERT",
    };
    for (size_t i = 0; i < ARRAY_LEN(names); i++)
        json_put_text(env, names[i], GUEST_TRUST);
    json_put_text(env, "NODE_USE_SYSTEM_CA", "1");
}

static json_t *environment(const json_t *image, const json_t *sandbox_env,
                           const struct process_wish *wish)
{
    const char *user = wish->sudo ? "root" : json_text_at(image, "user");
    const char *home = wish->sudo ? "/root" : json_text_at(image, "home");
    auto_json *merged = JSON("{ss ss ss}", "HOME", home, "USER", user, "LOGNAME", user);
    if (wish->sudo) {
        json_put_text(merged, "SUDO_USER", json_text_at(image, "user"));
        json_object_set_new(merged, "SUDO_UID", json_sprintf("%d", (int)json_int_at(image, "uid")));
        json_object_set_new(merged, "SUDO_GID", json_sprintf("%d", (int)json_int_at(image, "gid")));
    }
    point_at_trust(merged);
    const json_t *layers[] = {json_object_get(image, "env"), sandbox_env, wish->env};
    for (size_t i = 0; i < ARRAY_LEN(layers); i++)
        json_object_update(merged, (json_t *)layers[i]);

    json_t *list = json_array();
    const char *name;
    json_t *value;
    json_object_foreach (merged, name, value)
        json_array_append_new(list, json_sprintf("%s=%s", name, json_string_value(value)));
    return list;
}

static json_t *working_directory(const char *base, const char *wanted)
{
    if (!wanted || !*wanted)
        return json_string(base);
    if (*wanted == '/')
        return json_string(wanted);
    return json_sprintf("%s/%s", strcmp(base, "/") == 0 ? "" : base, wanted);
}

json_t *process_request(const json_t *image_config, const json_t *sandbox_env,
                        const struct process_wish *wish)
{
    json_t *argv = JSON("[s]", wish->command);
    json_array_extend(argv, (json_t *)wish->args);
    json_t *request =
        JSON("{so so so sb}", "argv", argv, "env", environment(image_config, sandbox_env, wish),
             "cwd", working_directory(json_text_at(image_config, "cwd"), wish->cwd), "attachStdin",
             wish->attach_stdin);
    json_put_text(request, "user", wish->sudo ? "root" : json_text_at(image_config, "user"));
    json_put_int(request, "uid", wish->sudo ? 0 : json_int_at(image_config, "uid"));
    json_put_int(request, "gid", wish->sudo ? 0 : json_int_at(image_config, "gid"));
    json_put_int(request, "timeout", wish->timeout_ms);
    json_put_int(request, "terminalSize", wish->terminal_size);
    json_object_set_new(request, "tool", json_boolean(wish->is_tool));
    return request;
}
