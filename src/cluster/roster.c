#include "cluster/roster.h"

#include "base/text.h"

struct roster {
    pthread_mutex_t lock;
    struct db_rows nodes; /* by id */
};

bool node_is_present(const struct node *node)
{
    return !text_equal(node->status, NODE_LOST) && !text_equal(node->status, NODE_LEFT);
}

void roster_open(struct core *core)
{
    core->roster = NEW(struct roster);
    pthread_mutex_init(&core->roster->lock, NULL);
    core->roster->nodes.table = &node_table;
}

/* A row begins with its id, so this also compares an id with a row. */
static int compare_ids(const void *a, const void *b)
{
    return strcmp(a, b);
}

static struct node *find(const struct roster *roster, const char *id)
{
    const struct db_rows *nodes = &roster->nodes;
    return nodes->count
               ? bsearch(id, nodes->data.data, nodes->count, sizeof(struct node), compare_ids)
               : NULL;
}

int roster_refresh(const struct core *core, struct db *db, struct error *err)
{
    auto_rows fresh = {0};
    if (db_list(db, &node_table, "", DB_NO_ARGS, &fresh, err) < 0)
        return -1;
    if (fresh.count > 0)
        qsort(fresh.data.data, fresh.count, sizeof(struct node), compare_ids);
    HOLD(&core->roster->lock);
    struct db_rows stale = core->roster->nodes;
    core->roster->nodes = fresh;
    fresh = stale;
    return 0;
}

int roster_reread(const struct core *core, const char *id, struct node *ret, struct error *err)
{
    auto_db db = store_read(core->store);
    int found = db_get_by_key(db, &node_table, id, ret, err);
    HOLD(&core->roster->lock);
    struct node *known = find(core->roster, id);
    if (known && found > 0)
        *known = *ret;
    return found;
}

static bool copy_if_present(struct roster *roster, const char *id, struct node *ret)
{
    HOLD(&roster->lock);
    const struct node *known = find(roster, id);
    if (known)
        *ret = *known;
    return known && node_is_present(known);
}

int roster_find(const struct core *core, const char *id, struct node *ret, struct error *err)
{
    return copy_if_present(core->roster, id, ret) ? 1 : roster_reread(core, id, ret, err);
}

size_t roster_count(const struct core *core)
{
    HOLD(&core->roster->lock);
    return core->roster->nodes.count;
}

void roster_list(const struct core *core, struct db_rows *into)
{
    HOLD(&core->roster->lock);
    const struct db_rows *nodes = &core->roster->nodes;
    into->table = &node_table;
    into->count += nodes->count;
    if (nodes->count > 0)
        buf_add(&into->data, nodes->data.data, nodes->data.len);
}

void roster_visit(const struct core *core, roster_visitor *visit, void *context)
{
    HOLD(&core->roster->lock);
    for (size_t i = 0; i < core->roster->nodes.count; i++)
        visit(db_rows_at(&core->roster->nodes, i), context);
}

void roster_charge(const struct core *core, const char *id, int64_t memory, int64_t disk)
{
    HOLD(&core->roster->lock);
    struct node *node = find(core->roster, id);
    if (!node)
        return;
    node->promised_memory += memory;
    node->memory_room -= memory;
    node->disk_room -= disk;
}

bool roster_is_first(const struct core *core)
{
    HOLD(&core->roster->lock);
    for (size_t i = 0; i < core->roster->nodes.count; i++) {
        const struct node *node = db_rows_at(&core->roster->nodes, i);
        if (node_is_present(node))
            return text_equal(node->id, core->node_id);
    }
    return false;
}

int node_check_ready(const struct core *core, struct db *db, struct error *err)
{
    int ready = db_run(db, "SELECT 1 FROM nodes WHERE id = $1 AND status = '" NODE_READY "'",
                       DB_ARGS(DB_TEXT(core->node_id)), err);
    return ready == 0 ? fail(err, 429, "no_capacity", "the node is draining") : MIN(ready, 0);
}
