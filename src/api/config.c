#include "api/config.h"

#include "api/fields.h"
#include "base/text.h"
#include "core/ports.h"
#include "core/sources.h"
#include "core/vault.h"

#define VCPUS_MAX 32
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

int config_check_image(const struct core *core, const char *field, const char *image,
                       struct error *err)
{
    const char *const names[] = {
        "vercel/sandbox/universal", "vercel/sandbox/universal:latest", DEFAULT_IMAGE_NAME,
        PATH(DEFAULT_IMAGE_NAME "@sha256:%s", core->default_image.digest), NULL};
    if (!image || is_one_of(image, names))
        return 0;
    return fail_missing(err, "%s: this release of Sandlot has only its default, not \"%.128s\"",
                        field, image);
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

static int decode_source(bool creates, const json_t **source, struct error *err)
{
    if (json_object_size(*source) == 0) {
        *source = NULL;
        return 0;
    }
    if (!creates)
        return fail_input(err, "source cannot be changed");
    if (text_equal(json_text_at(*source, "type"), "snapshot"))
        return fail_input(err,
                          "source of type snapshot is not supported by this release of Sandlot");
    return source_check(*source, err);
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
    if (fields_check_items(wish->ports, port, err) < 0)
        return -1;
    return fields_check_items(wish->secrets, secret, err);
}

int config_decode(const struct core *core, const json_t *body, bool creates,
                  struct sandbox_wish *ret, struct error *err)
{
    static const char *const reserved[] = {"sessions", "snapshots", "drives", NULL};
    struct sandbox_wish wish = {0};
    const char *project, *image = NULL;
    const json_t *resources = NULL, *credentials = NULL;
    const struct field fields[] = {
        {"projectId", FIELD_TEXT, &project, 1, NAME_SIZE - 1},
        {"name", FIELD_NAME, &wish.name, 1, NAME_SIZE - 1},
        {"image", FIELD_TEXT, &image, 1, 1024},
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
        {.name = "runtime", FIELD_UNSERVED},
        {.name = "mounts", FIELD_UNSERVED},
        {.name = "failoverRegions", FIELD_UNSERVED},
        {.name = "snapshotExpiration", FIELD_UNSERVED},
        {.name = "keepLastSnapshots", FIELD_UNSERVED},
        {.name = "currentSnapshotId", FIELD_UNSERVED},
    };
    if (FIELDS_DECODE(body, fields, err) < 0)
        return -1;
    if (!creates && (wish.name || image))
        return fail_input(err, "%s cannot be changed", wish.name ? "name" : "image");
    if (wish.name && is_one_of(wish.name, reserved))
        return fail_input(err, "name cannot be \"%s\", which the API's paths use", wish.name);
    if (check_lists(&wish, err) < 0 || decode_resources(resources, &wish.vcpus, err) < 0 ||
        check_tags(wish.tags, err) < 0 || decode_source(creates, &wish.source, err) < 0 ||
        decode_credentials(creates, credentials, &wish.attaches_npm, err) < 0 ||
        config_check_image(core, "image", image, err) < 0)
        return -1;
    wish.sets_persistent = json_is_boolean(json_object_get(body, "persistent"));
    if (json_is_null(json_object_get(body, "networkId")))
        wish.network_name = "";
    *ret = wish;
    return 0;
}
