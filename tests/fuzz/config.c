/* Settings, and the other files that people write. */
#include "base/file.h"
#include "config/keyfile.h"
#include "config/settings.h"
#include "net/proxy.h"
#include "objects/credentials.h"
#include "objects/place.h"
#include "registry/credentials.h"
#include "support/fuzz.h"

static void open_target(void)
{
    /* With this PATH, no credential helper is found. */
    auto_free char *scratch = must(getcwd(NULL, 0));
    INVARIANT(clearenv() == 0 && setenv("PATH", scratch, 1) == 0 &&
              setenv("DOCKER_CONFIG", scratch, 1) == 0);
}

static void put_file(const char *path, struct bytes content)
{
    INVARIANT(file_replace(path, content, 0600) == 0);
}

static void check_ranges(const struct settings *settings)
{
    for (const struct setting *it = setting_table; it < setting_table + setting_count; it++) {
        const void *field = (const char *)settings + it->offset;
        if (it->kind == SETTING_TEXT || it->kind == SETTING_CHOICE)
            INVARIANT(strnlen(field, it->size) < it->size);
        else
            INVARIANT(*(const int64_t *)field >= it->min && *(const int64_t *)field <= it->max);
    }
}

static void fuzz_settings(struct bytes in)
{
    struct error err;
    struct settings settings;
    put_file("sandlot.conf", in);
    if (settings_load(&(struct home){.state = "."}, &settings, &err) < 0 ||
        settings_check(&settings, &err) < 0) {
        IS_REFUSAL(&err);
        return;
    }
    check_ranges(&settings);
    auto_proxy proxy = {0};
    if (proxy_parse(settings.upstream_proxy, settings.upstream_proxy_exceptions, &proxy, &err) < 0)
        IS_REFUSAL(&err);
    struct bucket_place place;
    if (bucket_place_parse(settings.object_store, "", &place, &err) < 0)
        IS_REFUSAL(&err);
    else
        INVARIANT(!strpbrk(place.path, " \r\n") && !strpbrk(place.prefix, " \r\n?#"));
}

static int note(const char *key, const char *value, void *pairs, struct error *err)
{
    buf_add_terminated(pairs, key);
    buf_add_terminated(pairs, value);
    return 0;
}

/* A byte order mark and Windows' line ends change nothing. */
static void fuzz_dotenv(struct bytes in)
{
    struct error err;
    auto_buf pairs = {0};
    int result = keyfile_parse_dotenv(".env", in, note, &pairs, &err);
    if (result < 0)
        IS_REFUSAL(&err);
    if (bytes_have(in, "\r") || bytes_have(in, "\xef\xbb\xbf") || result < 0)
        return;
    auto_buf saved = {0};
    auto_buf same = {0};
    buf_add_text(&saved, "\xef\xbb\xbf");
    for (size_t i = 0; i < in.len; i++) {
        buf_add_text(&saved, in.at[i] == '\n' ? "\r" : "");
        buf_add(&saved, in.at + i, 1);
    }
    SUCCEEDS(keyfile_parse_dotenv(".env", buf_bytes(&saved), note, &same, &err), &err);
    INVARIANT(bytes_equal(buf_bytes(&pairs), buf_bytes(&same)));
}

static void fuzz_docker_config(struct bytes in)
{
    struct error err;
    put_file("config.json", fuzz_part(&in));
    auto_json *found = credentials_for_host("registry.test", &err);
    INVARIANT(found ? json_is_null(found) || json_is_object(found)
                    : fuzz_is_printable(err.message));
}

/* They go into a header. */
static void fuzz_s3_keys(struct bytes in)
{
    struct s3_credentials keys;
    put_file("keys", in);
    if (s3_credentials_read("keys", &keys, &(struct error){0}) == 0)
        INVARIANT(*keys.id && !strpbrk(keys.id, "\r\n") && !strpbrk(keys.token, "\r\n"));
}

static void fuzz_url(struct bytes in)
{
    struct error err;
    struct url url, again;
    if (url_parse(fuzz_text(&in), &url, &err) < 0) {
        IS_REFUSAL(&err);
        return;
    }
    INVARIANT(url.port && !strpbrk(url.authority, " \r\n@/") && !strpbrk(url.path, " \r\n"));
    SUCCEEDS(url_parse(PATH("http://%s", url.address), &again, &err), &err);
    INVARIANT(text_equal(url.host, again.host) && url.port == again.port);
}

FUZZ_TARGET("config", open_target, fuzz_settings, fuzz_dotenv, fuzz_docker_config, fuzz_s3_keys,
            fuzz_url)
