/* Teams and projects. */
#include "access/access.h"
#include "access/projects.h"
#include "access/webhooks.h"
#include "api/fields.h"
#include "api/handlers.h"
#include "api/shapes.h"
#include "base/text.h"
#include "core/isolation.h"
#include "engine/container.h"
#include "firewall/policies.h"
#include "http/request.h"
#include "supply/image_resolve.h"

/* A team is no project's business, so only admins see this in the log. */
static int reply_with_team(struct call *call, const char *action, const struct team *team)
{
    project_free(&call->project);
    call_audit_done(call, action, JSON("{ss}", "target", team->name));
    return call_reply(call, JSON("{so}", "team", shape_team(team)));
}

int handle_team_list(struct call *call, struct error *err)
{
    auto_rows teams = {0};
    auto_db db = store_read(call->core->store);
    if (db_list(db, &team_table, "ORDER BY name", DB_NO_ARGS, &teams, err) < 0)
        return -1;
    json_t *list = json_array();
    for (size_t i = 0; i < teams.count; i++)
        json_array_append_new(list, shape_team(db_rows_at(&teams, i)));
    return call_reply(call, JSON("{so}", "teams", list));
}

int handle_team_create(struct call *call, struct error *err)
{
    const char *name = NULL;
    const struct field fields[] = {{"name", FIELD_NAME, &name, 1, NAME_SIZE - 1}};
    struct team team;
    if (FIELDS_DECODE(call->body, fields, err) < 0)
        return -1;
    if (!name)
        return fail_input(err, "name is required");
    return team_create(call->core, name, &team, err) < 0
               ? -1
               : reply_with_team(call, "team.create", &team);
}

int handle_team_delete(struct call *call, struct error *err)
{
    struct team team;
    return team_delete(call->core, call->params[0], &team, err) < 0
               ? -1
               : reply_with_team(call, "team.delete", &team);
}

static json_t *describe(const struct call *call, const struct project *project)
{
    struct team team = {0};
    struct error ignored;
    auto_db db = store_read(call->core->store);
    team_get(db, project->team_id, &team, &ignored);
    json_t *shape = shape_project(project, team.name);
    /* A webhook's URL often holds a secret of its receiver. */
    if (!token_is_admin(&call->token))
        json_object_del(shape, "webhookUrl");
    return shape;
}

int handle_project_list(struct call *call, struct error *err)
{
    auto_rows projects = {0};
    if (access_list_projects(call->core, &call->token, &projects, err) < 0)
        return -1;
    json_t *list = json_array();
    for (size_t i = 0; i < projects.count; i++)
        json_array_append_new(list, describe(call, db_rows_at(&projects, i)));
    return call_reply(call, JSON("{so}", "projects", list));
}

static int reply_with_project(struct call *call, const char *action, const char *webhook_secret)
{
    call_audit_done(call, action, JSON("{ss}", "target", call->project.name));
    return call_reply(call, JSON("{so ss*}", "project", describe(call, &call->project),
                                 "webhookSecret", webhook_secret));
}

int handle_project_get(struct call *call, struct error *err)
{
    auto_project project = {0};
    if (access_project(call->core, &call->token, call->params[0], &project, err) < 0)
        return -1;
    return call_reply(call, JSON("{so}", "project", describe(call, &project)));
}

struct edit {
    const struct call *call;
    const char *name, *team;
    const char *image, *region, *isolation, *webhook_url;
    const json_t *policy;
    int64_t sandboxes, vcpus, storage, requests;
    struct buf webhook_secret;
};

static void edit_free(struct edit *edit)
{
    buf_free(&edit->webhook_secret);
}

static int decode_edit(const struct call *call, struct edit *edit, struct error *err)
{
    const int64_t most = INT64_C(1) << 53;
    const struct field fields[] = {
        {"name", FIELD_NAME, &edit->name, 1, NAME_SIZE - 1},
        {"team", FIELD_NAME, &edit->team, 1, NAME_SIZE - 1},
        {"isolation", FIELD_NAME, &edit->isolation, 1, WORD_SIZE - 1},
        {"defaultImage", FIELD_TEXT, &edit->image, 1, REFERENCE_SIZE - 1},
        {"defaultRegion", FIELD_NAME, &edit->region, 1, WORD_SIZE - 1},
        {"defaultNetworkPolicy", FIELD_OBJECT, &edit->policy, 0, 0},
        {"maxSandboxes", FIELD_INT, &edit->sandboxes, 1, most},
        {"maxVcpus", FIELD_INT, &edit->vcpus, 1, most},
        {"maxStorageBytes", FIELD_INT, &edit->storage, 1, most},
        {"maxRequestsPerMinute", FIELD_INT, &edit->requests, 1, most},
        {"webhookUrl", FIELD_TEXT, &edit->webhook_url, 1, URL_SIZE - 1},
    };
    edit->call = call;
    if (FIELDS_DECODE(call->body, fields, err) < 0)
        return -1;
    enum isolation isolation = ISOLATION_MICROVM;
    if (edit->isolation && !isolation_parse(edit->isolation, &isolation))
        return fail_input(err, "isolation must be microvm or container");
    if (isolation == ISOLATION_CONTAINER && container_check_host(&call->core->host.cgroup, err) < 0)
        return -1;
    if (image_check_wish(call->core, edit->image, NULL, err) < 0)
        return fail_context(err, "defaultImage");
    return 0;
}

/* A member that is null was decoded as nothing, and so clears its setting. */
static int apply_edit(struct project *project, void *context, struct error *err)
{
    struct edit *edit = context;
    const json_t *body = edit->call->body;
    if (json_object_get(body, "isolation"))
        TEXT_COPY(project->isolation, edit->isolation ? edit->isolation : "");
    if (json_object_get(body, "defaultImage"))
        TEXT_COPY(project->default_image, edit->image ? edit->image : "");
    if (json_object_get(body, "defaultRegion"))
        TEXT_COPY(project->default_region, edit->region ? edit->region : "");
    if (json_object_get(body, "defaultNetworkPolicy") &&
        policies_store(edit->call->core, project->id, edit->policy, "defaultNetworkPolicy",
                       &project->default_policy, &project->sealed_policy, err) < 0)
        return -1;
    if (json_object_get(body, "maxSandboxes"))
        project->max_sandboxes = edit->sandboxes;
    if (json_object_get(body, "maxVcpus"))
        project->max_vcpus = edit->vcpus;
    if (json_object_get(body, "maxStorageBytes"))
        project->max_storage = edit->storage;
    if (json_object_get(body, "maxRequestsPerMinute"))
        project->max_requests = edit->requests;
    if (!json_object_get(body, "webhookUrl"))
        return 0;
    return webhook_configure(edit->call->core, project, edit->webhook_url, &edit->webhook_secret,
                             err);
}

int handle_project_create(struct call *call, struct error *err)
{
    CLEANUP(edit_free) struct edit edit = {.team = DEFAULT_PROJECT};
    if (decode_edit(call, &edit, err) < 0)
        return -1;
    if (!edit.name)
        return fail_input(err, "name is required");
    if (project_create(call->core, edit.name, edit.team, apply_edit, &edit, &call->project, err) <
        0)
        return -1;
    return reply_with_project(call, "project.create", edit.webhook_secret.data);
}

int handle_project_update(struct call *call, struct error *err)
{
    CLEANUP(edit_free) struct edit edit = {0};
    if (decode_edit(call, &edit, err) < 0)
        return -1;
    if (edit.name || edit.team)
        return fail_input(err, "%s cannot be changed", edit.name ? "name" : "team");
    if (project_update(call->core, call->params[0], apply_edit, &edit, &call->project, err) < 0)
        return -1;
    return reply_with_project(call, "project.update", edit.webhook_secret.data);
}

int handle_project_delete(struct call *call, struct error *err)
{
    if (project_delete(call->core, call->params[0], &call->project, err) < 0)
        return -1;
    return reply_with_project(call, "project.delete", NULL);
}
