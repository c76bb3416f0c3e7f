#include "cli/sandbox_flags.h"

#include <ctype.h>

#include "base/text.h"
#include "cli/values.h"
#include "config/keyfile.h"
#include "policy/policy.h"

#define ENV_FILE_MAX (2 * MIB)

const struct flag create_flags[] = {
    {"name", 0, "NAME", "letters, digits, - and _", "name"},
    {"copy", 0, "DIR", "copy what git would not ignore there to the working directory"},
    {"non-persistent", 0, NULL, "discard its files when it stops", "persistent", .none = "false"},
    {"silent", 0, NULL, "do not print its name, its URLs, or progress"},
    {"image", 0, "IMAGE", "start from this image", "image"},
    {"runtime", 0, "RUNTIME", "start from this runtime", "runtime"},
    {0},
};

const struct flag source_flags[] = {
    {"snapshot", 's', "ID", "start from this snapshot", "source.snapshotId"},
    {"tarball", 0, "URL", "unpack this .tar.gz in the working directory", "source.url"},
    {"git", 0, "URL", "clone this repository into a folder there", "source.url"},
    {"git-revision", 0, "REVISION", "its branch, tag or commit", "source.revision"},
    {"git-depth", 0, "N", "fetch only so many commits", "source.depth", VALUE_NUMBER},
    {"git-username", 0, "USER", "clone as this user", "source.username"},
    {"git-password-file", 0, "FILE", "with the password or token in this file", "source.password",
     VALUE_SECRET_FILE},
    {0},
};

const struct flag config_flags[] = {
    {"vcpus", 0, "N", "virtual CPUs, each with 2048 MB of memory (2)", "resources.vcpus",
     VALUE_NUMBER},
    {"timeout", 0, "TIME", "stop the sandbox after this long, such as 90s or 1h (5m)", "timeout",
     VALUE_DURATION},
    {"region", 0, "REGION", "the region that it reports", "region"},
    {"failover-regions", 0, "A,B", "regions to fall back on, or none", "failoverRegions",
     VALUE_WORDS, "[]"},
    {"network-id", 0, "ID", "a private network to join, or none", "networkId", VALUE_TEXT, "null"},
    {"snapshot-expiration", 0, "TIME", "how long its snapshots last, or none", "snapshotExpiration",
     VALUE_DURATION, "0"},
    {"keep-last-snapshots", 0, "N", "keep only so many snapshots", "keepLastSnapshots.count",
     VALUE_NUMBER},
    {"keep-last-snapshots-for", 0, "TIME", "how long those last, or none",
     "keepLastSnapshots.expiration", VALUE_DURATION, "0"},
    {"delete-evicted-snapshots", 0, "BOOL", "whether the others are deleted at once",
     "keepLastSnapshots.deleteEvicted", VALUE_BOOL},
    {0},
};

const struct flag tag_flags[] = {
    {"tag", 't', "KEY=VALUE", "tag the sandbox; may be repeated", "tags", VALUE_PAIRS},
    {0},
};

const struct flag policy_flags[] = {
    {"network-policy", 0, "MODE", "allow-all or deny-all", "networkPolicy.mode"},
    {"allowed-domain", 0, "DOMAIN", "allow this domain; may be repeated", "networkPolicy.allow",
     VALUE_TEXTS},
    {"allowed-cidr", 0, "CIDR", "allow these addresses; may be repeated",
     "networkPolicy.subnets.allow", VALUE_TEXTS},
    {"denied-cidr", 0, "CIDR", "deny these addresses; may be repeated",
     "networkPolicy.subnets.deny", VALUE_TEXTS},
    {"network-policy-file", 0, "FILE", "the whole policy, as JSON", "networkPolicy",
     VALUE_POLICY_FILE},
    {0},
};

const struct flag secret_flags[] = {
    {"secret", 0, "SECRET", "add it to requests for its domains; may be repeated", "secrets",
     VALUE_TEXTS},
    {0},
};

const struct flag port_flags[] = {
    {"publish-port", 'p', "PORT", "publish a port; may be repeated", "ports", VALUE_NUMBERS},
    {0},
};

const struct flag mount_flags[] = {
    {"mount", 0, "DRIVE:PATH[:MODE]", "mount a drive; may be repeated", "mounts", VALUE_MOUNTS},
    {0},
};

const struct flag env_flags[] = {
    {"env", 'e', "KEY[=VALUE]", "set a variable, or pass on one of yours; may be repeated"},
    {"env-file", 0, "FILE", "set the variables of a .env file; --env wins over it"},
    {0},
};

const struct flag command_flags[] = {
    {"workdir", 'w', "DIR", "the command's working directory", "cwd"},
    {"sudo", 0, NULL, "run the command as root", "sudo", .none = "true"},
    {0},
};

static int put_text(json_t *into, const char *key, const char *value, struct error *err)
{
    if (json_object_set_new(into, key, json_string(value)) < 0)
        return fail_usage(err, "%s is not UTF-8", key);
    return 0;
}

static int put_from_file(const char *key, const char *value, void *env, struct error *err)
{
    const char *end = key;
    while (isalnum((unsigned char)*end) || (*end && strchr("_.-", *end)))
        end++;
    /* Not quoted, since a stray line may be part of a secret. */
    if (*end || !(isalpha((unsigned char)*key) || *key == '_'))
        return fail_input(err, "a key has letters, digits and _, and does not begin with a digit");
    return put_text(env, key, value, err);
}

static int put_file(json_t *env, const char *path, struct error *err)
{
    auto_buf content = {0};
    if (file_read(path, ENV_FILE_MAX, &content) < 0)
        return fail_usage(err, "read %s: %m", path);
    if (keyfile_parse_dotenv(path, buf_bytes(&content), put_from_file, env, err) < 0)
        return fail_usage(err, "%s", err->message);
    return 0;
}

static int put_pair(json_t *env, const char *text, struct error *err)
{
    auto_free char *pair = must(strdup(text));
    char *value = pair;
    const char *key = strsep(&value, "=");
    if (!*key)
        return fail_usage(err, "--env needs KEY=VALUE");
    if (!value && !(value = getenv(key)))
        return fail_usage(err, "--env needs KEY=VALUE, since %s is not set here", key);
    return put_text(env, key, value, err);
}

json_t *env_from_flags(const struct args *args, struct error *err)
{
    auto_json *env = json_object();
    auto_json *pairs = json_object();
    for (size_t i = 0; i < args->flag_count; i++) {
        const struct given_flag *given = &args->flags[i];
        if ((given->flag == &env_flags[0] && put_pair(pairs, given->value, err) < 0) ||
            (given->flag == &env_flags[1] && put_file(env, given->value, err) < 0))
            return NULL;
    }
    json_object_update(env, pairs);
    return TAKE(env);
}

int check_policy(const struct args *args, struct error *err)
{
    bool has_mode = args_value(args, "network-policy") || args_value(args, "mode");
    bool has_lists = args_value(args, "allowed-domain") || args_value(args, "allowed-cidr") ||
                     args_value(args, "denied-cidr");
    if (has_mode && has_lists)
        return fail_usage(
            err,
            "--network-policy excludes --allowed-domain and the CIDR flags; for all but some ranges, use --allowed-domain '*'");
    if (args_value(args, "network-policy-file") && (has_mode || has_lists))
        return fail_usage(err, "--network-policy-file excludes the other flags of a policy");
    return 0;
}

bool has_requested_policy(const json_t *sandbox, const json_t *request)
{
    const json_t *wanted = json_object_get(request, "networkPolicy");
    if (!wanted)
        return true;
    struct error ignored;
    auto_policy policy = policy_parse(wanted, "networkPolicy", &ignored);
    auto_json *shown = policy ? policy_describe(policy) : NULL;
    return json_equal(shown, json_object_get(sandbox, "networkPolicy"));
}

static bool has_item(const json_t *array, const json_t *item)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (json_equal(json_array_get(array, i), item))
            return true;
    return false;
}

int allow_secret_domains(struct client *client, const struct args *args, json_t *request,
                         struct error *err)
{
    if (!args_value(args, "allowed-domain") || !args_value(args, "secret"))
        return 0;
    auto_json *reply = client_call(client, "GET", "/sandlot/v1/secrets", NULL, err);
    if (!reply)
        return -1;
    json_t *allowed = value_at(request, "networkPolicy.allow");
    size_t i, k;
    json_t *secret, *domain;
    json_array_foreach (json_object_get(reply, "secrets"), i, secret) {
        if (!has_item(json_object_get(request, "secrets"), json_object_get(secret, "name")))
            continue;
        json_array_foreach (json_object_get(secret, "domains"), k, domain)
            if (!has_item(allowed, domain))
                json_array_append(allowed, domain);
    }
    return 0;
}

/* Each type of source has a flag of its name. */
static int put_source_type(const struct args *args, json_t *source, struct error *err)
{
    static const char *const types[] = {"snapshot", "tarball", "git"};
    for (const struct flag *flag = source_flags; flag->name; flag++)
        if (text_after(flag->name, "git-") && args_value(args, flag->name) &&
            !args_value(args, "git"))
            return fail_usage(err, "--%s needs --git", flag->name);
    for (size_t i = 0; i < ARRAY_LEN(types); i++) {
        if (!args_value(args, types[i]))
            continue;
        if (json_object_get(source, "type"))
            return fail_usage(err, "--snapshot, --tarball and --git exclude each other");
        json_put_text(source, "type", types[i]);
    }
    return 0;
}

json_t *create_request(const struct args *args, struct error *err)
{
    static const struct flag *const tables[] = {CREATE_FLAGS};
    auto_json *request = JSON("{sb}", "persistent", true);
    for (size_t i = 0; i < ARRAY_LEN(tables); i++)
        if (values_put(request, args, tables[i], err) < 0)
            return NULL;
    if (check_policy(args, err) < 0 ||
        put_source_type(args, json_object_get(request, "source"), err) < 0)
        return NULL;
    return TAKE(request);
}

json_t *command_request(const struct args *args, const char *const *argv, struct error *err)
{
    json_t *env = env_from_flags(args, err);
    if (!env)
        return NULL;
    auto_json *request = JSON("{so sb s[]}", "env", env, "sudo", false, "args");
    if (values_put(request, args, command_flags, err) < 0 ||
        put_text(request, "command", argv[0], err) < 0)
        return NULL;
    for (size_t i = 1; argv[i]; i++) {
        if (json_array_append_new(json_object_get(request, "args"), json_string(argv[i])) < 0) {
            error_set(err, 400, USAGE_ERROR, "the command's argument %zu is not UTF-8", i);
            return NULL;
        }
    }
    return TAKE(request);
}
