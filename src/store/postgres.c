/* A cluster's store. Each use has a few connections of its own, which are opened on demand. */
#include <stdatomic.h>

#include "base/log.h"
#include "base/text.h"
#include "base/thread.h"
#include "store/driver.h"
#include "store/postgres_link.h"

#define POOL_MAX 4
#define SPARE_MS 60000 /* that a connection is kept while others suffice */
#define RETRY_MS 1000  /* a failure that took longer was a timeout, and is not worth a second */

/* The lock's number is "sandlot" in ASCII. */
static const char begin_writing[] = "BEGIN; SELECT pg_advisory_xact_lock(32476749080850292)";

static const size_t pool_sizes[DB_USE_COUNT] = {
    [DB_READING] = POOL_MAX, [DB_WRITING] = 1, [DB_ASIDE] = 2, [DB_RESERVED] = 1};

struct slot {
    struct pg_link link;
    bool is_taken;
    int64_t used_at;
};

struct pool {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct slot slots[POOL_MAX];
    size_t size;
    uint64_t outages; /* those who wait for a slot give up at the next */
};

struct server {
    struct store store;
    char *url;
    struct pool pools[DB_USE_COUNT];
    atomic_bool has_answered, is_down;
};

/* Has a slot for a statement or a transaction. A writer keeps it, and so this node's turn. */
struct loan {
    struct db db;
    struct server *server;
    enum db_use use;
    struct slot *slot;
    bool is_spoiled; /* a statement of its transaction failed, which undid all of them */
    struct error spoiled_by;
    PGresult *result;
    int row;
};

static struct loan *loan_of(struct db *db)
{
    return (struct loan *)db;
}

static struct slot *pool_take(struct pool *pool)
{
    HOLD(&pool->lock);
    for (uint64_t outages = pool->outages; pool->outages == outages;) {
        for (struct slot *slot = pool->slots; slot < pool->slots + pool->size; slot++)
            if (!slot->is_taken) {
                slot->is_taken = true;
                return slot;
            }
        pthread_cond_wait(&pool->changed, &pool->lock);
    }
    return NULL;
}

static void pool_give(struct pool *pool, struct slot *slot)
{
    HOLD(&pool->lock);
    slot->is_taken = false;
    slot->used_at = monotonic_ms();
    for (struct slot *spare = slot + 1; spare < pool->slots + pool->size; spare++)
        if (!spare->is_taken && slot->used_at - spare->used_at > SPARE_MS)
            pg_link_close(&spare->link);
    pthread_cond_signal(&pool->changed);
}

static void pool_fail_waiters(struct pool *pool)
{
    HOLD(&pool->lock);
    pool->outages++;
    pthread_cond_broadcast(&pool->changed);
}

static int fail_unavailable(struct error *err)
{
    return fail(err, 503, DB_UNAVAILABLE, "the cluster's database is unavailable; try again soon");
}

/* The reason names hosts, so once the server has answered it goes to the log and not to clients. */
static void note_outage(struct loan *loan, struct error *err)
{
    struct server *server = loan->server;
    pool_fail_waiters(&server->pools[loan->use]);
    if (!server->has_answered)
        return;
    if (!atomic_exchange(&server->is_down, true)) {
        server->store.outages++;
        log_line("the database is unavailable: %s", err->message);
    }
    fail_unavailable(err);
}

static void note_answer(struct server *server)
{
    server->has_answered = true;
    if (atomic_exchange(&server->is_down, false))
        log_line("the database is available again");
}

typedef int link_work(struct loan *loan, const char *sql, struct db_values args, struct error *err);

/* Outside a transaction. What may have changed the store is never sent twice. */
static int work_afresh(struct loan *loan, link_work *work, const char *sql, struct db_values args,
                       struct error *err)
{
    struct pg_link *link = &loan->slot->link;
    pg_link_check(link);
    if (link->conn) {
        bool may_repeat = loan->use == DB_READING || sql == begin_writing;
        int64_t deadline = deadline_in(RETRY_MS);
        int result = work(loan, sql, args, err);
        if (link->conn || !may_repeat || monotonic_ms() > deadline)
            return result;
    }
    return pg_link_open(link, loan->server->url, err) < 0 ? -1 : work(loan, sql, args, err);
}

static int perform(struct loan *loan, link_work *work, const char *sql, struct db_values args,
                   struct error *err)
{
    if (loan->is_spoiled) {
        *err = loan->spoiled_by;
        return -1;
    }
    struct pool *pool = &loan->server->pools[loan->use];
    if (!loan->slot && !(loan->slot = pool_take(pool)))
        return fail_unavailable(err);

    bool was_in_transaction = pg_link_in_transaction(&loan->slot->link);
    int result =
        was_in_transaction ? work(loan, sql, args, err) : work_afresh(loan, work, sql, args, err);
    if (result == 0)
        note_answer(loan->server);
    else if (text_equal(err->code, DB_UNAVAILABLE))
        note_outage(loan, err);
    if (result < 0 && was_in_transaction) {
        loan->is_spoiled = true;
        loan->spoiled_by = *err;
    }
    if (loan->use != DB_WRITING && !pg_link_in_transaction(&loan->slot->link))
        pool_give(pool, TAKE(loan->slot));
    return result;
}

static int query(struct loan *loan, const char *sql, struct db_values args, struct error *err)
{
    loan->result = pg_link_query(&loan->slot->link, sql, args, err);
    loan->row = -1;
    return loan->result ? 0 : -1;
}

static int run(struct loan *loan, const char *sql, struct db_values args, struct error *err)
{
    return pg_link_run(&loan->slot->link, sql, err);
}

static int migrate(struct loan *loan, const char *sql, struct db_values args, struct error *err)
{
    return pg_link_migrate(&loan->slot->link, sql, err);
}

static int start(struct db *db, const char *sql, struct db_values args, struct error *err)
{
    if (loan_of(db)->use == DB_READING && text_equal(sql, "BEGIN"))
        sql = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
    return perform(loan_of(db), query, sql, args, err);
}

static int begin(struct db *db, struct error *err)
{
    return perform(loan_of(db), run, begin_writing, DB_NO_ARGS, err);
}

static int script(struct db *db, const char *sql, struct error *err)
{
    return perform(loan_of(db), migrate, sql, DB_NO_ARGS, err);
}

static int next(struct db *db, struct error *err)
{
    struct loan *loan = loan_of(db);
    return ++loan->row < pq.ntuples(loan->result);
}

static const char *text(struct db *db, int column)
{
    return pq.getvalue(loan_of(db)->result, loan_of(db)->row, column);
}

static int64_t number(struct db *db, int column)
{
    const char *value = text(db, column);
    return text_equal(value, "t") ? 1 : strtoll(value, NULL, 10);
}

static void finish(struct db *db)
{
    pq.clear(TAKE(loan_of(db)->result));
}

static struct db *lend(struct store *store, enum db_use use)
{
    struct loan *loan = NEW(struct loan);
    loan->db.driver = &postgres_driver;
    loan->server = (struct server *)store;
    loan->use = use;
    return &loan->db;
}

static void release(struct db *db)
{
    auto_free struct loan *loan = loan_of(db);
    if (!loan->slot)
        return;
    struct pg_link *link = &loan->slot->link;
    struct error ignored;
    if (pg_link_in_transaction(link) && pg_link_run(link, "ROLLBACK", &ignored) < 0)
        pg_link_close(link);
    pool_give(&loan->server->pools[loan->use], loan->slot);
}

static int open_server(const char *url, struct store **ret, struct error *err)
{
    if (libpq_load(err) < 0 || pg_check_url(url, err) < 0)
        return -1;
    struct server *server = NEW(struct server);
    server->store.driver = &postgres_driver;
    server->url = must(strdup(url));
    for (size_t use = 0; use < DB_USE_COUNT; use++) {
        pthread_mutex_init(&server->pools[use].lock, NULL);
        pthread_cond_init(&server->pools[use].changed, NULL);
        server->pools[use].size = pool_sizes[use];
    }
    *ret = &server->store;
    return 0;
}

static void close_server(struct store *store)
{
    struct server *server = (struct server *)store;
    for (size_t use = 0; use < DB_USE_COUNT; use++)
        for (size_t i = 0; i < POOL_MAX; i++)
            pg_link_close(&server->pools[use].slots[i].link);
    free(server->url);
    free(server);
}

const struct db_driver postgres_driver = {
    .open = open_server,
    .close = close_server,
    .lend = lend,
    .begin = begin,
    .release = release,
    .script = script,
    .start = start,
    .next = next,
    .number = number,
    .text = text,
    .finish = finish,
};
