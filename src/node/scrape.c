#include "node/scrape.h"

#include "capacity/stats.h"
#include "capacity/usage.h"
#include "cluster/roster.h"
#include "core/disk_level.h"
#include "core/isolation.h"
#include "metrics/counters.h"
#include "metrics/metric.h"
#include "node/gauges.h"
#include "supply/pool.h"

/* A measure of the store lasts this many times as long as it took, so it costs little if large. */
#define STORED_REUSE 200
#define STORED_REUSE_MAX_NS (INT64_C(300) * 1000000000)

static void write_gauge(const char *name, const char *help, int64_t value, struct buf *out)
{
    metric_write_one(name, METRIC_GAUGE, help, (double)value, out);
}

static void write_daemon(const struct core *core, struct buf *out)
{
    const struct engine *engine = core->host.engine;
    auto_metric info = {"sandlot_build_info",
                        METRIC_GAUGE,
                        "The daemon's version, default isolation and engine for microVMs.",
                        {"version", "isolation", "engine"}};
    metric_add(
        &info,
        LABELS(SANDLOT_VERSION, core->host.settings.isolation, engine ? engine->name : "undecided"),
        1);
    metric_write(&info, out);

    int64_t resident_kib = 0;
    file_read_number("/proc/self/status", "VmRSS:", &resident_kib);
    write_gauge("process_start_time_seconds", "When the daemon started.", core->opened_at / 1000,
                out);
    metric_write_one("process_cpu_seconds_total", METRIC_COUNTER, "The daemon's own CPU time.",
                     (double)clock_ns(CLOCK_PROCESS_CPUTIME_ID) / 1e9, out);
    write_gauge("process_resident_memory_bytes", "The daemon's own memory.", resident_kib * KIB,
                out);
}

static void write_host(const struct host *host, struct buf *out)
{
    struct disk_level disk = disk_level_read(host);
    write_gauge("sandlot_disk_free_bytes", "Free space on the home's disk.", disk.free, out);
    write_gauge("sandlot_disk_size_bytes", "Size of the home's disk.", disk.total, out);
    write_gauge("sandlot_disk_reserve_bytes", "Free space below which nothing starts.",
                disk.reserve, out);
    write_gauge("sandlot_disk_warning_bytes", "Free space below which the disk is low.",
                disk.warning, out);
    write_gauge("sandlot_disk_low", "1 if the disk is low.", disk.is_low, out);
    write_gauge("sandlot_memory_limit_bytes", "Real memory for all sandboxes together.",
                host->memory_limit, out);
}

static void write_pool(struct core *core, struct buf *out)
{
    struct pool_report pool = pool_report(core);
    write_gauge("sandlot_pool_ready", "Machines that wait in the pool.", pool.ready, out);
    write_gauge("sandlot_pool_wanted", "Machines that the pool aims to have.", pool.wanted, out);
    metric_write_one("sandlot_pool_hits_total", METRIC_COUNTER,
                     "Starts that took a machine from the pool.", (double)pool.hits, out);
    metric_write_one("sandlot_pool_misses_total", METRIC_COUNTER,
                     "Starts for which the pool had no machine.", (double)pool.misses, out);
}

static void write_running(const struct db_rows *projects, const struct stats_list *sessions,
                          struct buf *out)
{
    auto_metric running = {
        "sandlot_running_sandboxes", METRIC_GAUGE, "Sandboxes that run.", {"project", "isolation"}};
    auto_metric vcpus = {
        "sandlot_running_vcpus", METRIC_GAUGE, "The vCPUs of running sandboxes.", {"project"}};
    auto_metric memory = {"sandlot_memory_used_bytes",
                          METRIC_GAUGE,
                          "The host's memory that running sandboxes have written.",
                          {"project"}};
    for (size_t i = 0; i < projects->count; i++) {
        const struct project *project = db_rows_at(projects, i);
        for (enum isolation it = 0; it < ISOLATIONS; it++)
            metric_declare(&running, LABELS(project->name, isolation_name(it)));
        metric_declare(&vcpus, LABELS(project->name));
        metric_declare(&memory, LABELS(project->name));
    }
    int64_t silent = 0;
    for (size_t i = 0; i < sessions->count; i++) {
        const struct session_stats *it = &sessions->items[i];
        metric_add(&running, LABELS(it->project, isolation_name(it->isolation)), 1);
        metric_add(&vcpus, LABELS(it->project), (double)it->vcpus);
        metric_add(&memory, LABELS(it->project), (double)it->sample.memory_bytes);
        silent += it->is_silent;
    }
    metric_write(&running, out);
    metric_write(&vcpus, out);
    metric_write(&memory, out);
    write_gauge("sandlot_unresponsive_sandboxes",
                "Running sandboxes whose keeper did not answer this scrape.", silent, out);
}

static void write_totals(struct core *core, const struct db_rows *projects, struct buf *out)
{
    auto_metric cpu = {"sandlot_cpu_seconds_total",
                       METRIC_COUNTER,
                       "CPU time that sandboxes have used.",
                       {"project"}};
    auto_metric memory = {"sandlot_memory_byte_seconds_total",
                          METRIC_COUNTER,
                          "The whole memory of sandboxes, times how long they have run.",
                          {"project"}};
    auto_metric network = {"sandlot_network_bytes_total",
                           METRIC_COUNTER,
                           "Bytes to and from guests.",
                           {"project", "direction"}};
    auto_metric verdicts = {"sandlot_firewall_verdicts_total",
                            METRIC_COUNTER,
                            "Entries in the network log.",
                            {"project", "verdict"}};
    const struct {
        struct metric *metric;
        const char *label;
        double unit;
    } places[USES] = {
        [USE_CPU_MS] = {&cpu, NULL, 1e-3},
        [USE_MEMORY_MB_MS] = {&memory, NULL, (double)MIB / 1000},
        [USE_INGRESS_BYTES] = {&network, "ingress", 1},
        [USE_EGRESS_BYTES] = {&network, "egress", 1},
        [USE_ALLOWED] = {&verdicts, "allowed", 1},
        [USE_DENIED] = {&verdicts, "denied", 1},
        [USE_FAILED] = {&verdicts, "failed", 1},
    };
    for (size_t i = 0; i < projects->count; i++) {
        const struct project *project = db_rows_at(projects, i);
        int64_t totals[USES];
        stats_totals(core, project->name, totals);
        for (enum use use = 0; use < USES; use++)
            metric_add(places[use].metric, LABELS(project->name, places[use].label),
                       (double)totals[use] * places[use].unit);
    }
    metric_write(&cpu, out);
    metric_write(&memory, out);
    metric_write(&network, out);
    metric_write(&verdicts, out);
}

static int measure_stored(struct core *core, const struct db_rows *projects,
                          const struct stats_list *sessions, struct buf *out, struct error *err)
{
    auto_metric bytes = {
        "sandlot_stored_bytes", METRIC_GAUGE, "What counts towards maxStorageBytes.", {"project"}};
    auto_metric sandboxes = {
        "sandlot_sandboxes", METRIC_GAUGE, "Sandboxes, running or not.", {"project"}};
    /* One node speaks for what they share, so that a sum over all counts it once. */
    bool counts_shared = !in_cluster(core) || roster_is_first(core);
    for (size_t i = 0; counts_shared && i < projects->count; i++) {
        const struct project *project = db_rows_at(projects, i);
        auto_db db = store_read(core->store);
        int64_t count, stored = usage_stored_bytes(db, project->id, err);
        if (stored < 0 || db_number(db, "SELECT COUNT(*) FROM sandboxes WHERE project_id = $1",
                                    DB_ARGS(DB_TEXT(project->id)), &count, err) < 0)
            return -1;
        metric_add(&bytes, LABELS(project->name), (double)stored);
        metric_add(&sandboxes, LABELS(project->name), (double)count);
    }
    for (size_t i = 0; i < sessions->count; i++) {
        const struct session_stats *it = &sessions->items[i];
        metric_add(&bytes, LABELS(it->project),
                   (double)(it->output_bytes + usage_top_layer_bytes(core, it->id)));
    }
    metric_write(&bytes, out);
    metric_write(&sandboxes, out);
    return 0;
}

/* These are the only figures whose cost grows with what is stored. */
static int write_stored(struct core *core, const struct db_rows *projects,
                        const struct stats_list *sessions, struct buf *out, struct error *err)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct buf text;
    static int64_t stale_at_ns;
    HOLD(&lock);
    if (clock_ns(CLOCK_MONOTONIC) >= stale_at_ns) {
        /* PostgreSQL's work is not on this thread's clock. */
        clockid_t clock = in_cluster(core) ? CLOCK_MONOTONIC : CLOCK_THREAD_CPUTIME_ID;
        int64_t began = clock_ns(clock);
        buf_clear(&text);
        if (measure_stored(core, projects, sessions, &text, err) < 0)
            return -1;
        int64_t cost = clock_ns(clock) - began;
        stale_at_ns = clock_ns(CLOCK_MONOTONIC) + MIN(cost * STORED_REUSE, STORED_REUSE_MAX_NS);
    }
    buf_add_text(out, buf_text(&text));
    return 0;
}

int scrape_write(struct core *core, struct buf *out, struct error *err)
{
    auto_stats sessions = stats_read(core, NULL);
    auto_rows projects = {0};
    auto_db db = store_read(core->store);
    if (db_list(db, &project_table, "", DB_NO_ARGS, &projects, err) < 0)
        return -1;
    db_release(&db);
    write_daemon(core, out);
    write_host(&core->host, out);
    write_pool(core, out);
    write_running(&projects, &sessions, out);
    write_totals(core, &projects, out);
    counters_write(out);
    if (in_cluster(core) && gauges_write(core, out, err) < 0)
        return -1;
    return write_stored(core, &projects, &sessions, out, err);
}
