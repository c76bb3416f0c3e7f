/* Private networks. */
#include "api/fields.h"
#include "api/handlers.h"
#include "api/shapes.h"
#include "firewall/networks.h"
#include "sandbox/firewall_sync.h"

#define LIST_MAX 1000

static json_t *describe(struct db *db, const struct network *network, struct error *err)
{
    json_t *projects = network_projects(db, network->name, err);
    return projects ? shape_network(network, projects) : NULL;
}

static json_t *describe_named(const struct call *call, const char *name, struct error *err)
{
    auto_network network = {0};
    auto_db db = store_read(call->core->store);
    return network_get(db, name, &network, err) < 0 ? NULL : describe(db, &network, err);
}

int handle_network_list(struct call *call, struct error *err)
{
    auto_rows networks = {0};
    auto_db db = store_read(call->core->store);
    if (db_list(db, &network_table, "ORDER BY name", DB_NO_ARGS, &networks, err) < 0)
        return -1;
    auto_json *list = json_array();
    for (size_t i = 0; i < networks.count; i++)
        if (json_array_append_new(list, describe(db, db_rows_at(&networks, i), err)) < 0)
            return -1;
    db_release(&db);
    return call_reply(call, JSON("{sO}", "networks", list));
}

int handle_network_get(struct call *call, struct error *err)
{
    json_t *network = describe_named(call, call->params[0], err);
    return network ? call_reply(call, JSON("{so}", "network", network)) : -1;
}

static int decode(const json_t *body, const char **ret_name, struct network_wish *ret,
                  struct error *err)
{
    const struct field project = {"projects", FIELD_NAME, NULL, 1, NAME_SIZE - 1};
    const struct field fields[] = {
        {"name", FIELD_NAME, ret_name, 1, NAME_SIZE - 1},
        {"sourceAddress", FIELD_TEXT, &ret->source_address, 0, NAME_SIZE - 1},
        {"interface", FIELD_TEXT, &ret->interface, 0, WORD_SIZE - 1},
        {"ranges", FIELD_ARRAY, &ret->ranges, 0, LIST_MAX},
        {"projects", FIELD_ARRAY, &ret->projects, 0, LIST_MAX},
    };
    if (json_is_null(json_object_get(body, "sourceAddress")))
        ret->source_address = "";
    if (json_is_null(json_object_get(body, "interface")))
        ret->interface = "";
    return FIELDS_DECODE(body, fields, err) < 0 ? -1
                                                : fields_check_items(ret->projects, project, err);
}

/* A network is no project's business, so only admins see this in the log. */
static int conclude(struct call *call, const char *action, const char *name, struct error *err)
{
    project_free(&call->project);
    call_audit_done(call, action, JSON("{ss}", "target", name));
    return firewall_sync_network(call->core, name, err);
}

int handle_network_create(struct call *call, struct error *err)
{
    const char *name = NULL;
    struct network_wish wish = {0};
    if (decode(call->body, &name, &wish, err) < 0)
        return -1;
    if (!name)
        return fail_input(err, "name is required");
    call->params[0] = name;
    if (network_create(call->core, name, &wish, err) < 0 ||
        conclude(call, "network.create", name, err) < 0)
        return -1;
    return handle_network_get(call, err);
}

int handle_network_update(struct call *call, struct error *err)
{
    const char *name = call->params[0], *new_name = NULL;
    struct network_wish wish = {0};
    if (decode(call->body, &new_name, &wish, err) < 0)
        return -1;
    if (new_name)
        return fail_input(err, "name cannot be changed");
    if (network_update(call->core, name, &wish, err) < 0 ||
        conclude(call, "network.update", name, err) < 0)
        return -1;
    return handle_network_get(call, err);
}

int handle_network_delete(struct call *call, struct error *err)
{
    const char *name = call->params[0];
    auto_json *network = describe_named(call, name, err);
    if (!network || network_delete(call->core, name, err) < 0 ||
        conclude(call, "network.delete", name, err) < 0)
        return -1;
    return call_reply(call, JSON("{sO}", "network", network));
}
