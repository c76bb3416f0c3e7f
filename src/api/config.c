#include "api/config.h"

#include "api/fields.h"
#include "base/text.h"
#include "firewall/vault.h"
#include "sandbox/ports.h"
#include "sandbox/sources.h"
#include "supply/image_resolve.h"

#define KEEP_MAX 10
#define FAILOVER_REGIONS_MAX 32
#define TAGS_MAX 32
#define TAG_KEY_MAX 128
#define TAG_VALUE_MAX 256

static bool is_one_of(const char *text, const char *const *choices)
{
    while (*choices && !text_equal(*choices, text))
        choices++;
    return *choices;
}

static int decode_resources(const json_t *resources, int64_t *ret_vcpus, struct error *err)
{
    int64_t vcpus = 0, memory = 0;
    const struct field fields[] = {
        {"vcpus", FIELD_INT, &vcpus, 1, VCPUS_MAX},
        {"memory", FIELD_INT, &memory, MEMORY_MB_PER_VCPU, (int64_t)VCPUS_MAX * MEMORY_MB_PER_VCPU},
    };
    if (FIELDS_DECODE(resources, fields, err) < 0)
        return fail_context(err, "resources");
    if (vcpus == 0)
        vcpus = memory / MEMORY_MB_PER_VCPU;
    if (memory != 0 && memory != vcpus * MEMORY_MB_PER_VCPU)
        return fail_input(err, "resources: memory must be %d MB for each vCPU", MEMORY_MB_PER_VCPU);
    *ret_vcpus = vcpus;
    return 0;
}

static int check_tags(const json_t *tags, struct error *err)
{
    if (json_object_size(tags) > TAGS_MAX)
        return fail_input(err, "tags can have at most %d entries", TAGS_MAX);
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)tags, key, value) {
        /* A filter is "key:value". */
        if (!*key || strlen(key) > TAG_KEY_MAX || strchr(key, ':'))
            return fail_input(err, "tags: a key must be 1 to %d bytes, without \":\"", TAG_KEY_MAX);
        if (!json_is_string(value) || json_string_length(value) > TAG_VALUE_MAX)
            return fail_input(err, "tags.%s must be a string of at most %d bytes", key,
                              TAG_VALUE_MAX);
    }
    return 0;
}

static int decode_snapshot_source(struct sandbox_wish *wish, struct error *err)
{
    const char *type;
    const struct field fields[] = {
        {"type", FIELD_TEXT, &type, 1, WORD_SIZE - 1},
        {"snapshotId", FIELD_TEXT, &wish->snapshot_id, 1, NAME_SIZE - 1},
    };
    if (FIELDS_DECODE(TAKE(wish->source), fields, err) < 0)
        return fail_context(err, "source");
    if (!wish->snapshot_id)
        return fail_input(err, "source.snapshotId is required");
    if (wish->image || wish->runtime)
        return fail_input(err, "%s cannot go with a snapshot, which brings its own image",
                          wish->image ? "image" : "runtime");
    return 0;
}

static int decode_source(enum config_use use, struct sandbox_wish *wish, struct error *err)
{
    if (json_object_size(wish->source) == 0) {
        wish->source = NULL;
        return 0;
    }
    if (use != CONFIG_CREATE)
        return fail_input(err, "source cannot be %s",
                          use == CONFIG_FORK ? "given to a fork" : "changed");
    if (text_equal(json_text_at(wish->source, "type"), "snapshot"))
        return decode_snapshot_source(wish, err);
    return source_check(wish->source, err);
}

/* `keep` may be null, which clears the setting. */
static int decode_keep(const json_t *keep, struct sandbox_wish *wish, struct error *err)
{
    bool deletes = true;
    const struct field fields[] = {
        {"count", FIELD_INT, &wish->keep_count, 1, KEEP_MAX},
        {"expiration", FIELD_LIFETIME, &wish->keep_expiration, 0, 0},
        {"deleteEvicted", FIELD_BOOL, &deletes, 0, 0},
    };
    wish->sets_keep = keep != NULL;
    wish->keep_expiration = EXPIRATION_UNSET;
    if (!json_is_object(keep))
        return 0;
    if (FIELDS_DECODE(keep, fields, err) < 0)
        return fail_context(err, "keepLastSnapshots");
    wish->spares_evicted = !deletes;
    return wish->keep_count ? 0 : fail_input(err, "keepLastSnapshots.count is required");
}

static int decode_credentials(bool creates, const json_t *credentials, bool *ret_npm,
                              struct error *err)
{
    const struct field fields[] = {{"npm", FIELD_BOOL, ret_npm, 0, 0}};
    if (!creates && json_object_size(credentials) > 0)
        return fail_input(err, "credentials cannot be changed; change secrets instead");
    return FIELDS_DECODE(credentials, fields, err) < 0 ? fail_context(err, "credentials") : 0;
}

static int check_lists(const struct sandbox_wish *wish, struct error *err)
{
    const struct field port = {"ports", FIELD_INT, NULL, 1, UINT16_MAX};
    const struct field secret = {"secrets", FIELD_NAME, NULL, 1, NAME_SIZE - 1};
    const struct field region = {"failoverRegions", FIELD_NAME, NULL, 1, WORD_SIZE - 1};
    if (fields_check_items(wish->ports, port, err) < 0 ||
        fields_check_items(wish->failover_regions, region, err) < 0)
        return -1;
    return fields_check_items(wish->secrets, secret, err);
}

static int check_use(enum config_use use, const json_t *body, const struct sandbox_wish *wish,
                     struct error *err)
{
    static const char *const reserved[] = {"sessions", "snapshots", "drives", NULL};
    if (use == CONFIG_UPDATE && (wish->name || wish->image || wish->runtime))
        return fail_input(err, "%s cannot be changed",
                          wish->name    ? "name"
                          : wish->image ? "image"
                                        : "runtime");
    if (use != CONFIG_UPDATE && wish->snapshot_id)
        return fail_input(err, "currentSnapshotId is only for an update");
    if (use != CONFIG_FORK && json_object_get(body, "live"))
        return fail_input(err, "live is only for a fork");
    if (wish->name && is_one_of(wish->name, reserved))
        return fail_input(err, "name cannot be \"%s\", which the API's paths use", wish->name);
    return 0;
}

int config_decode(const struct call *call, enum config_use use, struct sandbox_wish *ret,
                  struct error *err)
{
    const json_t *body = call->body;
    struct sandbox_wish wish = {.caller = &call->token, .snapshot_expiration = EXPIRATION_UNSET};
    const char *project;
    const json_t *resources = NULL, *credentials = NULL, *keep;
    bool live;
    const struct field fields[] = {
        {"projectId", FIELD_TEXT, &project, 1, NAME_SIZE - 1},
        {"name", FIELD_NAME, &wish.name, 1, NAME_SIZE - 1},
        {"image", FIELD_TEXT, &wish.image, 1, 1024},
        {"timeout", FIELD_INT, &wish.timeout_ms, 1000, INT64_C(1) << 50},
        {"resources", FIELD_OBJECT, &resources, 0, 0},
        {"persistent", FIELD_BOOL, &wish.persistent, 0, 0},
        {"env", FIELD_ENV, &wish.env, 0, 0},
        {"tags", FIELD_OBJECT, &wish.tags, 0, 0},
        {"region", FIELD_NAME, &wish.region, 1, WORD_SIZE - 1},
        {"networkPolicy", FIELD_OBJECT, &wish.network_policy, 0, 0},
        {"expiryNotificationLeadTime", FIELD_INT, &wish.lead_time_ms, 60000, 3600000},
        {"ports", FIELD_ARRAY, &wish.ports, 0, PORTS_MAX},
        {"source", FIELD_OBJECT, &wish.source, 0, 0},
        {"networkId", FIELD_NAME, &wish.network_name, 1, NAME_SIZE - 1},
        {"secrets", FIELD_ARRAY, &wish.secrets, 0, VAULT_SECRETS_MAX},
        {"credentials", FIELD_OBJECT, &credentials, 0, 0},
        {"runtime", FIELD_TEXT, &wish.runtime, 1, WORD_SIZE - 1},
        {"mounts", FIELD_OBJECT, &wish.mounts, 0, 0},
        {"failoverRegions", FIELD_ARRAY, &wish.failover_regions, 0, FAILOVER_REGIONS_MAX},
        {"snapshotExpiration", FIELD_LIFETIME, &wish.snapshot_expiration, 0, 0},
        {"keepLastSnapshots", FIELD_OBJECT, &keep, 0, 0},
        {"currentSnapshotId", FIELD_TEXT, &wish.snapshot_id, 1, NAME_SIZE - 1},
        {"live", FIELD_BOOL, &live, 0, 0},
    };
    if (FIELDS_DECODE(body, fields, err) < 0 || check_use(use, body, &wish, err) < 0 ||
        check_lists(&wish, err) < 0 || decode_resources(resources, &wish.vcpus, err) < 0 ||
        check_tags(wish.tags, err) < 0 || decode_source(use, &wish, err) < 0 ||
        decode_keep(json_object_get(body, "keepLastSnapshots"), &wish, err) < 0 ||
        decode_credentials(use != CONFIG_UPDATE, credentials, &wish.attaches_npm, err) < 0 ||
        image_check_wish(call->core, wish.image, wish.runtime, err) < 0)
        return -1;
    wish.sets_expiration = wish.snapshot_expiration != EXPIRATION_UNSET;
    wish.sets_persistent = json_is_boolean(json_object_get(body, "persistent"));
    if (json_is_null(json_object_get(body, "networkId")))
        wish.network_name = "";
    *ret = wish;
    return 0;
}
