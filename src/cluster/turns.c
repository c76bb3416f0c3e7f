#include "cluster/turns.h"

#include "base/text.h"
#include "base/thread.h"
#include "cluster/arrears.h"
#include "cluster/lease.h"
#include "cluster/roster.h"

#define PATIENCE_MS 240000
#define POLL_MIN_MS 5
#define POLL_MAX_MS 200

/* A row of this node's own is left over, since the name is held here first. */
static int try_turn(const struct turn *turn, struct error *err)
{
    static const char take[] =
        "INSERT INTO holds (name, node_id, ticket) VALUES ($1, $2, $3) ON CONFLICT (name)"
        " DO UPDATE SET node_id = $2, ticket = $3 WHERE holds.node_id = $2 OR NOT EXISTS"
        " (SELECT 1 FROM nodes WHERE nodes.id = holds.node_id"
        "  AND " NODE_IS_PRESENT ") RETURNING 1";
    if (lease_check(turn->core, err) < 0)
        return -1;
    auto_db db = store_aside(turn->core->store);
    return db_run(db, take,
                  DB_ARGS(DB_TEXT(PATH("%s/%s", turn->project_id, turn->name)),
                          DB_TEXT(turn->core->node_id), DB_TEXT(turn->ticket)),
                  err);
}

int turn_take(struct core *core, const char *project_id, const char *name, struct turn *ret,
              struct error *err)
{
    *ret = (struct turn){core};
    TEXT_COPY(ret->project_id, project_id);
    TEXT_COPY(ret->name, name);
    ret->hold = name_acquire(core, ret->project_id, ret->name);
    if (!in_cluster(core))
        return 0;
    if (lease_check(core, err) < 0)
        return -1;
    id_generate("turn_", ret->ticket);
    int64_t deadline = deadline_in(PATIENCE_MS);
    for (int64_t pause_ms = POLL_MIN_MS;; pause_ms = MIN(2 * pause_ms, POLL_MAX_MS)) {
        int taken = try_turn(ret, err);
        if (taken != 0)
            return MIN(taken, 0);
        if (monotonic_ms() >= deadline)
            return fail(err, 503, "unavailable", "another node is still busy with \"%s\"", name);
        sleep_ms(pause_ms);
    }
}

static int give_back(struct core *core, const char *ticket, struct error *err)
{
    auto_db db = store_aside(core->store);
    return db_run(db, "DELETE FROM holds WHERE ticket = $1", DB_ARGS(DB_TEXT(ticket)), err);
}

static void *give_back_or_owe(void *argument)
{
    auto_free struct turn *turn = argument;
    struct error err;
    if (lease_check(turn->core, &err) < 0 || give_back(turn->core, turn->ticket, &err) < 0)
        arrears_add(give_back, turn->ticket);
    return NULL;
}

/* No reply waits for the commit: this node's next turn replaces the row, and another's polls. */
void turn_end(struct turn *turn)
{
    if (*turn->ticket) {
        struct turn *ended = NEW(struct turn);
        *ended = *turn;
        if (thread_start(give_back_or_owe, ended, NULL) < 0)
            give_back_or_owe(ended);
    }
    if (turn->hold)
        name_release(&turn->hold);
    *turn = (struct turn){0};
}
