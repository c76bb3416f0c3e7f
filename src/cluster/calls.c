#include "cluster/calls.h"

#include "base/text.h"
#include "cluster/roster.h"
#include "peer/peers.h"

#define OPERATIONS_MAX 32

static struct {
    const char *name;
    node_operation *run;
} operations[OPERATIONS_MAX];
static size_t operation_count;

void node_offer(const char *name, node_operation *operation)
{
    if (operation_count == OPERATIONS_MAX)
        abort();
    operations[operation_count].name = name;
    operations[operation_count++].run = operation;
}

json_t *node_answer(struct core *core, const char *name, const json_t *request, struct error *err)
{
    for (size_t i = 0; i < operation_count; i++)
        if (text_equal(operations[i].name, name))
            return operations[i].run(core, request, err);
    error_set(err, 501, "node_too_old",
              "a node runs Sandlot " SANDLOT_VERSION ", which has no \"%.64s\"", name);
    return NULL;
}

json_t *node_call(const struct core *core, const char *node_id, const char *name, json_t *request,
                  int64_t deadline, struct error *err)
{
    auto_json *owned = request;
    struct node node;
    int found = roster_find(core, node_id, &node, err);
    if (found < 0)
        return NULL;
    if (!found || !node_is_present(&node)) {
        error_set(err, 503, NODE_UNREACHABLE, "the node %s is %s", found ? node.name : node_id,
                  found && text_equal(node.status, NODE_LOST) ? "lost" : "gone");
        return NULL;
    }
    return peer_call(core->peers, (struct peer){node.id, node.address}, name, TAKE(owned), deadline,
                     err);
}
