#include "registry/credentials.h"

#include <signal.h>
#include <sys/mman.h>

#include "base/encoding.h"
#include "base/file.h"
#include "base/io.h"
#include "base/process.h"
#include "base/text.h"
#include "registry/reference.h"

#define CONFIG_MAX (4 * MIB)
#define ANSWER_MAX (64 * KIB)
/* A helper may ask a person to unlock a keyring. */
#define HELPER_MS 60000
#define WHITE_SPACE " \t\r\n"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* A key is a host, or a URL on it. */
static const char *find_key(const json_t *table, const char *host)
{
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)table, key, value) {
        struct registry registry;
        struct error ignored;
        if (registry_parse(key, &registry, &ignored) == 0 && text_equal(registry.host, host))
            return key;
    }
    return NULL;
}

static json_t *from_pair(const char *username, const char *password, struct error *err)
{
    json_t *pair = json_pack("{ss ss}", "username", username, "password", password);
    if (!pair)
        error_set(err, 400, "bad_request", "the user name or password is not UTF-8");
    return pair;
}

/* Made by hand, it has the line ends of `echo` within it, and those of `base64` around it. */
static bool decode_auth(const char *auth, struct buf *ret)
{
    auto_buf digits = {0};
    for (; *auth; auth++)
        buf_add(&digits, auth, !strchr(WHITE_SPACE, *auth));
    if (!base64_decode(buf_bytes(&digits), ret) || !strchr(buf_text(ret), ':'))
        return false;
    while (strchr("\r\n", ret->data[ret->len - 1]))
        ret->data[--ret->len] = '\0';
    return true;
}

static json_t *from_entry(const json_t *entry, struct error *err)
{
    const char *token = json_text_at(entry, "identitytoken"), *auth = json_text_at(entry, "auth");
    if (*token)
        return JSON("{ss}", "identityToken", token);
    if (!*auth && *json_text_at(entry, "username"))
        return from_pair(json_text_at(entry, "username"), json_text_at(entry, "password"), err);
    if (!*auth)
        return json_null();
    auto_buf pair = {0};
    if (!decode_auth(auth, &pair)) {
        error_set(err, 400, "bad_request", "\"auth\" is not user:password in base64");
        return NULL;
    }
    char *password = pair.data, *username = strsep(&password, ":");
    return from_pair(username, password, err);
}

/* Returns its exit code. */
static int run_helper(const char *program, const char *server, struct buf *answer,
                      struct error *err)
{
    char path[PATH_MAX];
    if (strchr(program, '/') || !process_find(program, path))
        return fail_input(err, "%.100s is not installed", program);
    auto_fd question = memfd_create("question", MFD_CLOEXEC);
    auto_fd ours = -1;
    auto_fd theirs = -1;
    if (question < 0 || io_write_at(question, bytes_of_text(server), 0) < 0 ||
        io_socket_pair(&ours, &theirs) < 0)
        return fail_internal(err, "start %s: %m", program);
    struct process_spec spec = {
        .path = path,
        .argv = (const char *[]){program, "get", NULL},
        .fds = (int[]){question, theirs, -1},
        .fd_count = 3,
    };
    pid_t pid = process_start(&spec, err);
    if (pid < 0)
        return -1;
    fd_drop(&theirs);
    int64_t deadline = deadline_in(HELPER_MS);
    ssize_t n = 1;
    while (n > 0 && answer->len < ANSWER_MAX)
        n = io_read_some(ours, answer, ANSWER_MAX, deadline);
    if (n != 0)
        kill(pid, SIGKILL);
    return process_wait(pid);
}

static json_t *from_helper(const char *helper, const char *server, struct error *err)
{
    const char *program = PATH("docker-credential-%s", helper);
    auto_buf text = {0};
    int code = run_helper(program, server, &text, err);
    if (code < 0)
        return NULL;
    if (code != 0 && strcasestr(buf_text(&text), "credentials not found"))
        return json_null();
    auto_json *answer = code == 0 ? json_parse_object(buf_bytes(&text)) : NULL;
    if (!answer) {
        error_set(err, 400, "bad_request", "`%s get` failed for %s", program, server);
        return NULL;
    }
    const char *user = json_text_at(answer, "Username"), *secret = json_text_at(answer, "Secret");
    if (!*secret)
        return json_null();
    return text_equal(user, "<token>") ? JSON("{ss}", "identityToken", secret)
                                       : from_pair(user, secret, err);
}

static json_t *from_config(const json_t *config, const char *host, struct error *err)
{
    const json_t *auths = json_object_get(config, "auths");
    const json_t *helpers = json_object_get(config, "credHelpers");
    const char *login = find_key(auths, host), *assigned = find_key(helpers, host);
    if (assigned && *json_text_at(helpers, assigned))
        return from_helper(json_text_at(helpers, assigned), assigned, err);
    /* A login leaves an empty entry beside what it stores, so no other host needs the store. */
    json_t *found = login ? from_entry(json_object_get(auths, login), err) : json_null();
    const char *store = json_text_at(config, "credsStore");
    return login && *store && json_is_null(found) ? from_helper(store, login, err) : found;
}

/* An error gives only the place, since the text there may be a password. */
static json_t *parse_config(struct buf *text, struct error *err)
{
    if (text_after(buf_text(text), BYTE_ORDER_MARK))
        buf_consume(text, strlen(BYTE_ORDER_MARK));
    if (strspn(buf_text(text), WHITE_SPACE) == text->len)
        return json_object();
    json_error_t problem;
    auto_json *config = json_loadb(text->data, text->len, 0, &problem);
    if (json_is_object(config))
        return TAKE(config);
    if (strlen(text->data) != text->len)
        error_set(err, 400, "bad_request", "it is not UTF-8; if it is UTF-16, save it as UTF-8");
    else if (config)
        error_set(err, 400, "bad_request", "it is not a JSON object");
    else
        error_set(err, 400, "bad_request",
                  "line %d, column %d is not JSON, which has no comments or trailing commas",
                  problem.line, problem.column);
    return NULL;
}

json_t *credentials_for_host(const char *host, struct error *err)
{
    const char *folder = getenv("DOCKER_CONFIG"), *home = getenv("HOME");
    const char *path = folder && *folder ? PATH("%s/config.json", folder)
                                         : PATH("%s/.docker/config.json", home ? home : "");
    auto_buf text = {0};
    if (!file_exists(path))
        return json_null();
    if (file_read(path, CONFIG_MAX, &text) < 0) {
        error_set(err, 400, "bad_request", "read %s: %m", path);
        return NULL;
    }
    auto_json *config = parse_config(&text, err);
    json_t *found = config ? from_config(config, host, err) : NULL;
    if (!found)
        error_prefix(err, "%s", path);
    return found;
}

json_t *credentials_for_pull(const char *reference, const char *registry, struct error *err)
{
    struct registry usual;
    struct reference parsed;
    if (registry_parse(registry, &usual, err) < 0 ||
        reference_parse(reference, &usual, &parsed, err) < 0)
        return NULL;
    return credentials_for_host(reference_host(&parsed, &usual), err);
}
