/* A cluster's nodes. One machine has none. */
#include "api/node_routes.h"

#include "api/fields.h"
#include "base/text.h"
#include "node/drain.h"
#include "node/membership.h"
#include "storage/replicas.h"

static json_t *shape_node(const struct core *core, struct db *db, const struct node *node,
                          struct error *err)
{
    struct backlog unsafe;
    if (replicas_backlog(db, node->id, &unsafe, err) < 0)
        return NULL;
    json_t *shape = JSON("{ss ss ss ss ss ss sb}", "id", node->id, "name", node->name, "region",
                         node->region, "address", node->address, "status", node->status, "version",
                         node->version, "self", text_equal(node->id, core->node_id));
    json_put_int(shape, "sandboxes", node->sandboxes);
    json_put_int(shape, "memoryBytes", node->memory_bytes);
    json_put_int(shape, "promisedMemoryBytes", node->promised_memory);
    json_put_int(shape, "unsafeFiles", unsafe.files);
    json_put_int(shape, "unsafeBytes", unsafe.bytes);
    json_put_int(shape, "joinedAt", node->joined_at);
    json_put_int(shape, "seenAt", node->seen_at);
    return shape;
}

int handle_node_list(struct call *call, struct error *err)
{
    auto_rows rows = {0};
    auto_json *nodes = json_array();
    auto_db db = store_read(call->core->store);
    if (db_list(db, &node_table, "ORDER BY region, name, id", DB_NO_ARGS, &rows, err) < 0)
        return -1;
    for (size_t i = 0; i < rows.count; i++)
        if (json_array_append_new(nodes, shape_node(call->core, db, db_rows_at(&rows, i), err)) < 0)
            return -1;
    db_release(&db);
    return call_reply(call, JSON("{sO}", "nodes", nodes));
}

static int reply_done(struct call *call, const char *action, const struct node *node,
                      struct error *err)
{
    call_audit_done(call, action, JSON("{ss}", "target", node->name));
    auto_db db = store_read(call->core->store);
    json_t *shape = shape_node(call->core, db, node, err);
    db_release(&db);
    return shape ? call_reply(call, JSON("{so}", "node", shape)) : -1;
}

static int set_draining(struct call *call, bool drains, struct error *err)
{
    struct node node;
    if (fields_decode(call->body, NULL, 0, err) < 0 ||
        drain_request(call->core, call->params[0], drains, &node, err) < 0)
        return -1;
    return reply_done(call, drains ? "node.drain" : "node.undrain", &node, err);
}

int handle_node_drain(struct call *call, struct error *err)
{
    return set_draining(call, true, err);
}

int handle_node_undrain(struct call *call, struct error *err)
{
    return set_draining(call, false, err);
}

int handle_node_forget(struct call *call, struct error *err)
{
    bool force = false;
    struct node node;
    if (call_query_flag(call, "force", &force, err) < 0 ||
        membership_forget(call->core, call->params[0], force, &node, err) < 0)
        return -1;
    return reply_done(call, "node.delete", &node, err);
}
