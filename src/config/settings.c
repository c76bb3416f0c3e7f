#include "config/settings.h"

#include <ctype.h>

#include "base/text.h"
#include "config/keyfile.h"
#include "config/service.h"

#define AT(field) offsetof(struct settings, field), sizeof((struct settings *)0)->field
#define TIB (1024 * GIB)

const struct setting setting_table[] = {
    {"listen", SETTING_TEXT, AT(listen), "", "HOST:PORT", 0, 0,
     "API address; port 0 picks one (127.0.0.1:7263, or a free port)"},
    {"tls-cert", SETTING_TEXT, AT(tls_cert), "", "a file", 0, 0,
     "the API's certificate chain, in PEM", .is_path = true},
    {"tls-key", SETTING_TEXT, AT(tls_key), "", "a file", 0, 0, "its key", .is_path = true},
    {"listen-insecure", SETTING_CHOICE, AT(listen_insecure), "no", "yes, no", 0, 0,
     "allow an address beyond loopback without TLS"},
    {"public-url", SETTING_TEXT, AT(public_url), "", "a URL", 0, 0,
     "where clients reach the API, if through a proxy or by a name"},
    {"isolation", SETTING_CHOICE, AT(isolation), "microvm", "microvm, container", 0, 0,
     "the boundary around a sandbox; containers share the host's kernel"},
    {"engine", SETTING_CHOICE, AT(engine), "auto",
     "auto, firecracker, qemu, qemu-kvm, qemu-emulated", 0, 0, "what runs the microVMs"},
    {"qemu", SETTING_TEXT, AT(qemu), "qemu-system-x86_64", "a program", 0, 0, "the QEMU to run"},
    {"firecracker", SETTING_TEXT, AT(firecracker), "firecracker", "a program", 0, 0,
     "the Firecracker to run"},
    {"pool-size", SETTING_NUMBER, AT(pool_size), "2", "a number from 0 to 256", 0, 256,
     "the most machines that are kept ready for new sandboxes"},
    {"pool-idle", SETTING_DURATION, AT(pool_idle_ms), "10m", "a duration up to 365d", 0,
     INT64_C(365) * 86400000, "how long the pool remembers demand; with 0s it stays full"},
    {"overcommit", SETTING_NUMBER, AT(overcommit), "32", "a number from 1 to 1000", 1, 1000,
     "how many times the host's memory and disk may be promised"},
    {"memory-limit", SETTING_SIZE, AT(memory_limit), "0", "a size such as 16G", 0, 1024 * TIB,
     "real memory for all sandboxes together; 0 is nine tenths of the host's"},
    {"disk-size", SETTING_SIZE, AT(disk_size), "64G", "a size from 64M to 4T", 64 * MIB, 4 * TIB,
     "a new sandbox's disk"},
    {"disk-reserve", SETTING_SIZE, AT(disk_reserve), "1G", "a size such as 1G", 0, 1024 * TIB,
     "host disk that sandboxes must leave free"},
    {"disk-warning", SETTING_SIZE, AT(disk_warning), "0", "a size such as 20G", 0, 1024 * TIB,
     "free disk below which it is reported as low; 0 is the reserve plus a tenth, up to 20G"},
    {"drive-size", SETTING_SIZE, AT(drive_size), "1T", "a size from 64M to 16T", 64 * MIB, 16 * TIB,
     "a new drive that asks for no size"},
    {"drive-size-limit", SETTING_SIZE, AT(drive_size_limit), "16T", "a size from 64M to 16T",
     64 * MIB, 16 * TIB, "the largest drive"},
    {"output-limit", SETTING_SIZE, AT(output_limit), "1G", "a size from 64K to 1T", 64 * KIB, TIB,
     "output kept per command; a session keeps four times as much"},
    {"log-retention", SETTING_DURATION, AT(log_retention_ms), "30d", "a duration up to 3650d", 0,
     INT64_C(3650) * 86400000,
     "how long an ended session's commands and logs stay; 0s is for ever"},
    {"log-format", SETTING_CHOICE, AT(log_format), "text", "text, json", 0, 0,
     "the form of the daemon's log"},
    {"log-requests", SETTING_CHOICE, AT(log_requests), "none", "none, failed, all", 0, 0,
     "which API requests get a line in that log"},
    {"max-timeout", SETTING_DURATION, AT(max_timeout_ms), "24h", "a duration from 1s to 365d", 1000,
     INT64_C(365) * 86400000, "the longest session"},
    {"guest-aslr", SETTING_CHOICE, AT(guest_aslr), "auto", "auto, on, off", 0, 0,
     "address randomisation in guests; auto is on with KVM and off under emulation"},
    {"guest-hardening", SETTING_CHOICE, AT(guest_hardening), "auto", "auto, on", 0, 0,
     "the guest kernel's own defences; auto is on with KVM and fewer under emulation"},
    {"cgroup-parent", SETTING_TEXT, AT(cgroup_parent), "", "a cgroup such as /sandlot.slice", 0, 0,
     "where sandboxes' cgroups are made (the daemon's own)"},
    {"jail-uid-base", SETTING_NUMBER, AT(jail_uid_base), "1879048192",
     "a number from 65536 to 2143289343", 65536, 2143289343,
     "the first of 4194304 unused user ids for jails"},
    {"container-uid-base", SETTING_NUMBER, AT(container_uid_base), "1073741824",
     "a number from 65536 to 1610612736", 65536, 1610612736,
     "the first of 536870912 unused user ids for containers"},
    {"debian-mirror", SETTING_TEXT, AT(debian_mirror), "", "a URL", 0, 0,
     "source of the guest kernel and image (the host's own mirror)"},
    {"default-image", SETTING_TEXT, AT(default_image), "", "an image reference", 0, 0,
     "the image of a sandbox that names none (Sandlot's own)"},
    {"image-registry", SETTING_TEXT, AT(image_registry), PUBLIC_REGISTRY,
     "[http://]HOST[:PORT][/PATH]", 0, 0, "where an image reference without a host is pulled from"},
    {"trusted-registries", SETTING_TEXT, AT(trusted_registries), "",
     "[http://]HOST[:PORT] with commas between them", 0, 0,
     "further registries that any project may pull from, wherever they are"},
    {"managed-images", SETTING_TEXT, AT(managed_images), "", "a file", 0, 0,
     "which images stand for Vercel's managed names and runtimes", .is_path = true},
    {"image-size-limit", SETTING_SIZE, AT(image_size_limit), "32G", "a size from 1M to 4T", MIB,
     4 * TIB, "the most that an image may unpack to"},
    {"image-wait", SETTING_DURATION, AT(image_wait_ms), "40s", "a duration from 100ms to 1h", 100,
     3600000, "how long a create waits for a pull or a template"},
    {"egress-allow", SETTING_TEXT, AT(egress_allow), "", "CIDRs with commas between them", 0, 0,
     "private or host ranges that sandboxes may reach, as CIDRs with commas"},
    {"upstream-proxy", SETTING_TEXT, AT(upstream_proxy), "", "http://[USER:PASSWORD@]HOST:PORT", 0,
     0, "an HTTP proxy for all that leaves the host: http://[USER:PASSWORD@]HOST:PORT",
     .is_secret = true},
    {"upstream-proxy-exceptions", SETTING_TEXT, AT(upstream_proxy_exceptions), "",
     "names and CIDRs with commas between them", 0, 0,
     "names and CIDRs that are reached without the proxy, with commas"},
    {"extra-ca", SETTING_TEXT, AT(extra_ca), "", "a file", 0, 0,
     "more certificates to trust, in PEM, for guests and for the daemon", .is_path = true},
    {"ports-domain", SETTING_TEXT, AT(ports_domain), "localhost", "a domain", 0, 0,
     "each published port is a subdomain of this"},
    {"ports-listen", SETTING_TEXT, AT(ports_listen), "", "HOST:PORT", 0, 0,
     "an address of their own for published ports (the API's)"},
    {"ports-tls-cert", SETTING_TEXT, AT(ports_tls_cert), "", "a file", 0, 0,
     "a wildcard certificate chain for ports-domain, in PEM", .is_path = true},
    {"ports-tls-key", SETTING_TEXT, AT(ports_tls_key), "", "a file", 0, 0, "its key",
     .is_path = true},
    {"ports-url-scheme", SETTING_CHOICE, AT(ports_url_scheme), "auto", "auto, http, https", 0, 0,
     "the scheme of a published port's URL, if a proxy is in front"},
    {"ports-url-port", SETTING_NUMBER, AT(ports_url_port), "0", "a number from 0 to 65535", 0,
     65535, "the port in that URL; 0 is the listener's"},
    {"region", SETTING_TEXT, AT(region), "iad1", "a name", 0, 0,
     "where this machine is, and so the region of what names none"},
    {"database", SETTING_TEXT, AT(database), "", "postgres://[USER[:PASSWORD]@]HOST/NAME", 0, 0,
     "a cluster's PostgreSQL, as a postgres:// URL (SQLite in the home)", .is_secret = true},
    {"object-store", SETTING_TEXT, AT(object_store), "",
     "s3://BUCKET[/PREFIX][?endpoint=URL&region=NAME]", 0, 0,
     "a cluster's S3 bucket: s3://BUCKET[/PREFIX][?endpoint=URL&region=NAME]"},
    {"object-store-credentials", SETTING_TEXT, AT(object_store_credentials), "", "a file", 0, 0,
     "a file with the bucket's keys (the AWS_ variables)", .is_path = true},
    {"secret-key", SETTING_TEXT, AT(secret_key), "", "a file", 0, 0,
     "the key that seals secrets, which a cluster's nodes share (secret.key in the home)",
     .is_path = true},
    {"node-name", SETTING_TEXT, AT(node_name), "", "a name", 0, 0,
     "what this node is called (the host's name)"},
    {"node-listen", SETTING_TEXT, AT(node_listen), "", "HOST:PORT", 0, 0,
     "where this node listens for the others"},
    {"node-address", SETTING_TEXT, AT(node_address), "", "HOST:PORT", 0, 0,
     "where the others reach it (node-listen)"},
    {"node-lease", SETTING_DURATION, AT(node_lease_ms), "30s", "a duration from 2s to 1h", 2000,
     3600000, "how long a node runs sandboxes without reaching the database"},
    {"layer-cache", SETTING_SIZE, AT(layer_cache), "50G", "a size such as 50G", 0, 1024 * TIB,
     "the most that a node keeps of uploaded layers and images that it is not using"},
};
const size_t setting_count = ARRAY_LEN(setting_table);

static bool is_choice(const char *choices, const char *value)
{
    for (const char *at = choices; *at; at += strspn(at, ", ")) {
        size_t len = strcspn(at, ",");
        if (len == strlen(value) && strncmp(at, value, len) == 0)
            return true;
        at += len;
    }
    return false;
}

static bool parse_text(const struct setting *setting, const char *value, char *field)
{
    if (!setting->is_path || !*value || *value == '/')
        return text_copy(field, setting->size, value);
    auto_free char *cwd = getcwd(NULL, 0);
    const char *path = cwd ? PATH("%s/%s", cwd, value) : "";
    return *path && text_copy(field, setting->size, path);
}

static bool parse(const struct setting *setting, const char *value, void *field)
{
    int64_t number;
    bool parsed = false;
    switch (setting->kind) {
    case SETTING_CHOICE:
        return is_choice(setting->allowed, value) && text_copy(field, setting->size, value);
    case SETTING_TEXT:
        return parse_text(setting, value, field);
    case SETTING_NUMBER:
        parsed = text_to_int(value, 0, INT64_MAX, &number);
        break;
    case SETTING_SIZE:
        parsed = text_to_size(value, &number);
        break;
    case SETTING_DURATION:
        parsed = text_to_duration_ms(value, &number);
        break;
    }
    if (!parsed || number < setting->min || number > setting->max)
        return false;
    *(int64_t *)field = number;
    return true;
}

int settings_set(struct settings *settings, const char *key, const char *value, struct error *err)
{
    for (const struct setting *it = setting_table; it < setting_table + setting_count; it++) {
        if (!text_equal(it->key, key))
            continue;
        if (parse(it, value, (char *)settings + it->offset))
            return 0;
        if (it->is_secret)
            return fail_input(err, "%s must be %s", key, it->allowed);
        return fail_input(err, "%s must be %s%s, not \"%.100s\"", key,
                          it->kind == SETTING_CHOICE ? "one of " : "", it->allowed, value);
    }
    return fail_input(err, "unknown setting \"%.100s\"; `sandlot serve --help` lists them", key);
}

static int set_from_file(const char *key, const char *value, void *settings, struct error *err)
{
    return settings_set(settings, key, value, err);
}

static int read_file(const char *path, struct settings *settings, struct error *err)
{
    auto_buf content = {0};
    if (file_read(path, MIB, &content) < 0 && errno != ENOENT)
        return fail_internal(err, "read %s: %m", path);
    return keyfile_parse(path, buf_bytes(&content), set_from_file, settings, err);
}

static int set_from_environment(struct settings *settings, const char *key, struct error *err)
{
    auto_buf name = {0};
    buf_printf(&name, "SANDLOT_%s", key);
    for (char *c = name.data; *c; c++)
        *c = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));
    const char *value = getenv(name.data);
    if (value && *value && settings_set(settings, key, value, err) < 0)
        return fail_context(err, "%s", name.data);
    return 0;
}

int settings_load(const struct home *home, struct settings *ret, struct error *err)
{
    struct settings settings = {0};
    for (size_t i = 0; i < setting_count; i++)
        if (settings_set(&settings, setting_table[i].key, setting_table[i].fallback, err) < 0)
            return -1;

    if (home->is_run_by_init)
        TEXT_COPY(settings.cgroup_parent, SERVICE_SANDBOXES_CGROUP);
    if ((home->is_hosts && read_file(SERVICE_CONFIG, &settings, err) < 0) ||
        read_file(HOME_CONFIG(home), &settings, err) < 0)
        return -1;

    for (size_t i = 0; i < setting_count; i++)
        if (set_from_environment(&settings, setting_table[i].key, err) < 0)
            return -1;
    *ret = settings;
    return 0;
}

int settings_check(const struct settings *settings, struct error *err)
{
    static const char letters[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    const char *region = settings->region, *database = settings->database;
    if (!*region || region[strspn(region, letters)])
        return fail_input(err, "region can have only letters, digits, - and _");
    for (const char *c = settings->node_name; *c; c++)
        if (*c != '.' && !strchr(letters, *c))
            return fail_input(err, "node-name can have only letters, digits, ., - and _");
    if (*database && !text_after(database, "postgres://") && !text_after(database, "postgresql://"))
        return fail_input(err, "database must be a postgres:// URL");
    if (!*database != !*settings->object_store || !*database != !*settings->node_listen)
        return fail_input(err, "a cluster's node needs all of database, object-store and "
                               "node-listen, and one machine none of them");
    return 0;
}
