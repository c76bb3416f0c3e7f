#include "api/fields.h"
#include "api/handlers.h"
#include "api/lists.h"
#include "api/shapes.h"
#include "base/text.h"

#define VCPUS_MAX 32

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

static int check_policy(const json_t *policy, struct error *err)
{
    static const char *const modes[] = {"allow-all", "deny-all", NULL};
    if (!policy ||
        (json_object_size(policy) == 1 && is_one_of(json_text_at(policy, "mode"), modes)))
        return 0;
    return fail_input(err, "networkPolicy with rules is not supported by this release of Sandlot");
}

static int check_image(const struct core *core, const char *image, struct error *err)
{
    const char *const names[] = {
        "vercel/sandbox/universal", "vercel/sandbox/universal:latest", DEFAULT_IMAGE_NAME,
        PATH(DEFAULT_IMAGE_NAME "@sha256:%s", core->default_image.digest), NULL};
    if (!image || is_one_of(image, names))
        return 0;
    return fail_missing(err, "image: this release of Sandlot has only its default, not \"%.128s\"",
                        image);
}

int handle_sandbox_create(struct call *call, struct error *err)
{
    static const char *const reserved[] = {"sessions", "snapshots", "drives", NULL};
    struct sandbox_wish wish = {.persistent = true};
    const char *project = NULL, *image = NULL;
    const json_t *resources = NULL;
    const struct field fields[] = {
        {"projectId", FIELD_TEXT, &project, 1, NAME_SIZE - 1},
        {"name", FIELD_NAME, &wish.name, 1, NAME_SIZE - 1},
        {"image", FIELD_TEXT, &image, 1, 1024},
        {"timeout", FIELD_INT, &wish.timeout_ms, 1000, INT64_C(1) << 50},
        {"resources", FIELD_OBJECT, &resources, 0, 0},
        {"persistent", FIELD_BOOL, &wish.persistent, 0, 0},
        {"env", FIELD_ENV, &wish.env, 0, 0},
        {"region", FIELD_NAME, &wish.region, 1, WORD_SIZE - 1},
        {"networkPolicy", FIELD_OBJECT, &wish.network_policy, 0, 0},
        {.name = "ports", FIELD_UNSERVED},
        {.name = "source", FIELD_UNSERVED},
        {.name = "runtime", FIELD_UNSERVED},
        {.name = "tags", FIELD_UNSERVED},
        {.name = "networkId", FIELD_UNSERVED},
        {.name = "mounts", FIELD_UNSERVED},
        {.name = "credentials", FIELD_UNSERVED},
        {.name = "failoverRegions", FIELD_UNSERVED},
        {.name = "snapshotExpiration", FIELD_UNSERVED},
        {.name = "keepLastSnapshots", FIELD_UNSERVED},
        {.name = "expiryNotificationLeadTime", FIELD_UNSERVED},
    };
    if (FIELDS_DECODE(call->body, fields, err) < 0 || call_check_project(call, project, err) < 0 ||
        decode_resources(resources, &wish.vcpus, err) < 0 ||
        check_policy(wish.network_policy, err) < 0 || check_image(call->core, image, err) < 0)
        return -1;
    if (wish.name && is_one_of(wish.name, reserved))
        return fail_input(err, "name cannot be \"%s\", which the API's paths use", wish.name);

    auto_view view = {0};
    if (sandbox_create(call->core, call->project.id, &wish, &view, err) < 0)
        return -1;
    return call_reply(call, shape_view(&view));
}

static json_t *shape_row(const void *row)
{
    return shape_sandbox(row);
}

int handle_sandbox_list(struct call *call, struct error *err)
{
    struct page page;
    if (list_begin(call, &page, err) < 0)
        return -1;
    const char *sort = call_query(call, "sortBy"), *status = call_query(call, "status");
    if ((sort && !text_equal(sort, "createdAt")) || call_query(call, "namePrefix") ||
        call_query(call, "tags"))
        return fail_input(err, "sortBy, namePrefix and tags are not supported by this release");
    if (status)
        page_filter(&page, "status = ?", DB_TEXT(status));
    return list_reply(call, &sandbox_table, &page, "sandboxes", shape_row, err);
}

int handle_sandbox_get(struct call *call, struct error *err)
{
    bool resume;
    auto_view view = {0};
    if (call_query_flag(call, "resume", &resume, err) < 0 ||
        (resume ? sandbox_resume : sandbox_get)(call->core, call->project.id, call->params[0],
                                                &view, err) < 0)
        return -1;
    return call_reply(call, shape_view(&view));
}

int handle_sandbox_delete(struct call *call, struct error *err)
{
    bool with_snapshots;
    auto_view view = {0};
    if (call_query_flag(call, "deleteOrphanSnapshots", &with_snapshots, err) < 0 ||
        sandbox_delete(call->core, call->project.id, call->params[0], with_snapshots, &view, err))
        return -1;
    return call_reply(call, JSON("{so}", "sandbox", shape_sandbox(&view.sandbox)));
}
