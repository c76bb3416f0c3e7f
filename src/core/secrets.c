#include "core/secrets.h"

#include "base/encoding.h"

int secrets_load_key(struct core *core, bool may_create, struct error *err)
{
    const char *named = core->host.settings.secret_key;
    const char *path = *named ? named : PATH("%s/secret.key", core->host.home.state);
    if (!may_create && *core->host.settings.database && !file_exists(path))
        return fail_input(err, "%s is missing; copy it from one of the cluster's nodes", path);
    if (may_create && !file_exists(path)) {
        random_fill(core->key, KEY_SIZE);
        if (file_replace(path, bytes_of(core->key, KEY_SIZE), 0600) < 0)
            return fail_internal(err, "write %s: %m", path);
    }
    auto_buf key = {0};
    if (file_read(path, KEY_SIZE, &key) < 0)
        return fail_internal(err, "read %s, which the store's secrets need: %m", path);
    if (key.len != KEY_SIZE)
        return fail_internal(err, "%s is damaged; restore it from a backup", path);
    memcpy(core->key, key.data, KEY_SIZE);
    return 0;
}

void secrets_seal(const struct core *core, const char *owner, const json_t *value, char **field)
{
    auto_buf plain = {0};
    auto_buf sealed = {0};
    auto_buf text = {0};
    if (json_object_size(value) > 0) {
        json_append(value, &plain);
        secret_seal(core->key, owner, buf_bytes(&plain), &sealed);
        base64_encode(buf_bytes(&sealed), &text);
    }
    row_set(field, buf_text(&text));
}

json_t *secrets_open(const struct core *core, const char *owner, const char *text,
                     struct error *err)
{
    if (!*text)
        return json_object();
    auto_buf sealed = {0};
    auto_buf plain = {0};
    json_t *value = NULL;
    if (base64_decode(bytes_of_text(text), &sealed) &&
        secret_open(core->key, owner, buf_bytes(&sealed), &plain))
        value = json_parse_object(buf_bytes(&plain));
    if (!value)
        error_set(err, 500, "internal", "secret.key does not open the secrets of %s", owner);
    return value;
}
