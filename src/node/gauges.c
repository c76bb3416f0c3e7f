#include "node/gauges.h"

#include "cluster/lease.h"
#include "cluster/roster.h"
#include "metrics/metric.h"
#include "storage/replicas.h"

static void count_node(const struct node *node, void *metric)
{
    metric_add(metric, LABELS(node->status), 1);
}

static void write_membership(const struct core *core, struct buf *out)
{
    static const char *const statuses[] = {NODE_READY, NODE_DRAINING, NODE_DRAINED, NODE_LEFT,
                                           NODE_LOST};
    auto_metric nodes = {
        "sandlot_nodes", METRIC_GAUGE, "The cluster's nodes, as this one knows them.", {"status"}};
    for (size_t i = 0; i < ARRAY_LEN(statuses); i++)
        metric_declare(&nodes, LABELS(statuses[i]));
    roster_visit(core, count_node, &nodes);
    metric_write(&nodes, out);
    metric_write_one("sandlot_lease_seconds", METRIC_GAUGE,
                     "How long this node's lease still holds.", (double)lease_left_ms() / 1000,
                     out);
}

int gauges_write(struct core *core, struct buf *out, struct error *err)
{
    struct backlog backlog;
    auto_db db = store_read(core->store);
    if (replicas_backlog(db, core->node_id, &backlog, err) < 0)
        return -1;
    db_release(&db);
    write_membership(core, out);
    metric_write_one("sandlot_database_outages_total", METRIC_COUNTER,
                     "Times that the database has stopped answering this node.",
                     (double)store_outages(core->store), out);
    metric_write_one("sandlot_unsafe_files", METRIC_GAUGE,
                     "Disks, layers and images that only this node has.", (double)backlog.files,
                     out);
    metric_write_one("sandlot_unsafe_bytes", METRIC_GAUGE, "The size of what only this node has.",
                     (double)backlog.bytes, out);
    return 0;
}
