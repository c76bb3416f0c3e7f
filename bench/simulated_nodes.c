/*
 * simulated-nodes DATABASE_URL MODEL_SANDBOX NODES SANDBOXES SECONDS
 *
 * Plays a large cluster in one process, against a real PostgreSQL, and prints the samples as JSON.
 * Each node has a roster of its own, and the daemon's code for leases and placement. None has a
 * machine, or connections of its own. The database must be a throwaway one.
 */
#include <stdatomic.h>
#include <stdio.h>

#include "base/text.h"
#include "capacity/placement.h"
#include "cluster/identity.h"
#include "cluster/roster.h"
#include "node/membership.h"
#include "simulated_sessions.h"

/* The default of node-lease. A node of a large cluster renews four times in it. */
#define LEASE_MS 30000
#define PERIOD_MS (LEASE_MS / 4)
#define RENEWERS 4
#define WRITERS 8
#define FILL_BATCH 250
#define REGION "simulated"

struct simulated_node {
    struct core core;
    struct node row; /* as it joined */
    _Atomic int64_t sandboxes;
};

static const char *url;
static struct store *shared_store;
static struct model model;
static struct grant grant;
static struct simulated_node *nodes; /* by id */
static int64_t node_count, node_capacity;
static _Atomic int64_t renewals, cycles;
static _Atomic bool is_over;

static pthread_mutex_t results_lock = PTHREAD_MUTEX_INITIALIZER;
static json_t *results;

static _Thread_local struct error err;
static _Thread_local const struct simulated_node *writing_node;

static void require(bool holds)
{
    if (holds)
        return;
    fprintf(stderr, "simulated-nodes: %s\n", err.message);
    _exit(1);
}

static void record(const char *name, double sample)
{
    HOLD(&results_lock);
    if (!json_object_get(results, name))
        json_object_set_new(results, name, json_array());
    json_array_append_new(json_object_get(results, name), json_real(sample));
}

static double now_ms(void)
{
    return (double)clock_ns(CLOCK_MONOTONIC) / 1e6;
}

static int64_t ask(const char *sql)
{
    int64_t number;
    auto_db db = store_aside(shared_store);
    require(db_number(db, sql, DB_NO_ARGS, &number, &err) == 0);
    return number;
}

static double stored_bytes(void)
{
    return (double)ask("SELECT pg_database_size(current_database())");
}

static struct node describe(const struct simulated_node *node)
{
    struct node row = node->row;
    row.sandboxes = node->sandboxes;
    row.promised_memory = row.sandboxes * grant.memory;
    row.memory_room = (node_capacity - row.sandboxes) * grant.memory;
    row.disk_room = (node_capacity - row.sandboxes) * grant.disk;
    return row;
}

static void join_all(void)
{
    nodes = must(calloc((size_t)node_count, sizeof *nodes));
    auto_db db = store_begin(shared_store, &err);
    require(db != NULL);
    for (int64_t i = 0; i < node_count; i++) {
        struct simulated_node *node = &nodes[i];
        node->row = (struct node){.region = REGION,
                                  .status = NODE_READY,
                                  .term = 1,
                                  .version = SANDLOT_VERSION,
                                  .lease_ms = LEASE_MS};
        snprintf(node->row.id, ID_SIZE, NODE_ID_PREFIX "%0*d", ID_DIGITS, (int)i);
        snprintf(node->row.name, NAME_SIZE, "simulated-%d", (int)i);
        snprintf(node->row.address, ADDRESS_SIZE, "simulated-%d.test:7264", (int)i);
        TEXT_COPY(node->row.host, digest_of(bytes_of_text(node->row.id)).hex);
        TEXT_COPY(node->core.node_id, node->row.id);
        node->core.store = shared_store;
        roster_open(&node->core);
        struct node row = describe(node);
        require(db_insert(db, &node_table, &row, &err) == 0);
    }
    for (int64_t i = 0; i < node_count; i++)
        require(roster_refresh(&nodes[i].core, db, &err) == 0);
    require(db_commit(db, &err) == 0);
}

/* Takes the next node in turn, so that renewals are spread over the period. */
static void *keep_renewing(void *began)
{
    static _Atomic int64_t turns;
    struct store *store = store_open(url, &err);
    require(store != NULL);
    while (!is_over) {
        int64_t turn = turns++;
        sleep_ms(deadline_timeout(*(const int64_t *)began + turn * PERIOD_MS / node_count));
        struct simulated_node *node = &nodes[turn % node_count];
        struct node row = describe(node);
        double asked = now_ms();
        auto_db db = store_reserved(store);
        require(membership_renew(db, &row, &err) > 0 && roster_refresh(&node->core, db, &err) == 0);
        record("renewal", now_ms() - asked);
        renewals++;
    }
    store_close(&store);
    return NULL;
}

/* As a request that reaches any node. The first of its choices that has room takes it. */
static struct simulated_node *place(const char *layer_id)
{
    auto_placement_wish wish = {JSON("[s]", REGION), grant};
    TEXT_COPY(wish.layer_id, layer_id);
    uint32_t random;
    random_fill(&random, sizeof random);
    auto_strings chosen = {0};
    double began = now_ms();
    require(placement_choose(&nodes[random % node_count].core, &wish, &chosen, &err) == 0);
    record(*layer_id ? "placeResume" : "placeCreate", (now_ms() - began) * 1000);
    struct simulated_node *taker = NULL;
    for (size_t i = 0; i < chosen.count && !taker; i++) {
        struct simulated_node *node =
            &nodes[strtol(text_after(chosen.items[i], NODE_ID_PREFIX), NULL, 10)];
        taker = node->sandboxes < node_capacity ? node : NULL;
    }
    if (!taker)
        error_set(&err, 429, "no_capacity", "none of the chosen nodes has room");
    require(taker != NULL);
    taker->sandboxes++;
    return taker;
}

static void fill(int64_t count)
{
    double began = now_ms(), bytes = stored_bytes();
    for (int64_t placed = 0; placed < count;) {
        auto_db db = store_begin(shared_store, &err);
        require(db != NULL);
        for (int i = 0; i < FILL_BATCH && placed < count; i++, placed++)
            require(simulate_rows(db, &model, &place("")->core, (char[ID_SIZE]){0}, &err) == 0);
        require(db_commit(db, &err) == 0);
    }
    record("fillRate", (double)count * 1000 / (now_ms() - began));
    record("runningBytes", (stored_bytes() - bytes) / (double)count);
    for (int64_t i = 0; i < node_count; i++)
        record("loads", (double)nodes[i].sandboxes);
    /* Autovacuum would have, had they come over hours. */
    ask("ANALYZE");
}

static int guard(struct db *db, void *context, struct error *failure)
{
    int holds = membership_holds(db, writing_node->row.id, writing_node->row.term, failure);
    return holds == 0 ? fail_internal(failure, "a node was found lost") : MIN(holds, 0);
}

/* With a store of its own, so that it meets the other writers only in PostgreSQL. */
static void *keep_writing(void *store)
{
    store_set_guard(store, guard, NULL);
    for (char id[ID_SIZE]; !is_over; cycles++) {
        struct simulated_node *node = place("");
        writing_node = node;
        double began = now_ms();
        require(simulate_start(store, &model, &node->core, id, &err) == 0);
        record("start", now_ms() - began);
        began = now_ms();
        require(simulate_stop(store, &model, &node->core, id, &err) == 0);
        record("stop", now_ms() - began);
        node->sandboxes--;
        place(id)->sandboxes--;
    }
    return NULL;
}

static void start_and_stop(int64_t seconds)
{
    struct store *stores[WRITERS];
    pthread_t writers[WRITERS];
    for (int i = 0; i < WRITERS; i++)
        require((stores[i] = store_open(url, &err)) != NULL);
    double bytes = stored_bytes(), began = now_ms();
    int64_t renewals_before = renewals;
    for (int i = 0; i < WRITERS; i++)
        require(thread_start(keep_writing, stores[i], &writers[i]) == 0);
    sleep_ms(seconds * 1000);
    double elapsed = (now_ms() - began) / 1000;
    record("cycleRate", (double)cycles / elapsed);
    record("renewalRate", (double)(renewals - renewals_before) / elapsed);
    record("renewalRateWanted", (double)node_count * 1000 * 4 / LEASE_MS);
    is_over = true;
    for (int i = 0; i < WRITERS; i++) {
        pthread_join(writers[i], NULL);
        store_close(&stores[i]);
    }
    record("stoppedBytes", (stored_bytes() - bytes) / (double)cycles);
}

int main(int argc, char **argv)
{
    int64_t sandboxes, seconds;
    if (argc != 6 || !text_to_int(argv[3], 1, 10000, &node_count) ||
        !text_to_int(argv[4], 1, INT32_MAX, &sandboxes) ||
        !text_to_int(argv[5], 1, 3600, &seconds)) {
        fputs("usage: simulated-nodes DATABASE_URL MODEL_SANDBOX NODES SANDBOXES SECONDS\n",
              stderr);
        return 2;
    }
    url = argv[1];
    results = json_object();
    require((shared_store = store_open(url, &err)) != NULL);
    auto_db db = store_read(shared_store);
    require(model_load(db, argv[2], &model, &err) == 0);
    db_release(&db);
    grant = grant_for(&model.sandbox);
    node_capacity = 2 * howmany(sandboxes, node_count);
    join_all();

    pthread_t renewers[RENEWERS];
    int64_t began = monotonic_ms();
    for (int i = 0; i < RENEWERS; i++)
        require(thread_start(keep_renewing, &began, &renewers[i]) == 0);
    fill(sandboxes);
    start_and_stop(seconds);
    for (int i = 0; i < RENEWERS; i++)
        pthread_join(renewers[i], NULL);
    json_dumpf(results, stdout, JSON_COMPACT | JSON_REAL_PRECISION(6));
    putchar('\n');
    return 0;
}
