#include "access/audit_table.h"

#include "access/audit_ship.h"
#include "cluster/calls.h"
#include "cluster/survey.h"

#define OPERATION "audit.ship"
#define SHIP_MS 1000
#define SURVEY_MS 2000
#define PLACE_BATCH 5000
#define SCAN_MAX 100000 /* places that one read looks at */
#define OVERDUE_MS 30000
/* By then every node in good health has shipped its lines of the same time. */
#define SETTLED_MS 5000

struct line {
    int64_t place;
    char node_id[ID_SIZE];
    char *text;
};

static const struct db_column line_columns[] = {
    {"place", DB_NUMBER, offsetof(struct line, place), sizeof(int64_t)},
    {"node_id", DB_SHORT_TEXT, offsetof(struct line, node_id), ID_SIZE},
    {"line", DB_LONG_TEXT, offsetof(struct line, text), sizeof(char *)},
};

static const struct db_table line_table = {"audit", sizeof(struct line), line_columns,
                                           ARRAY_LEN(line_columns)};

static json_t *answer_ship(struct core *core, const json_t *request, struct error *err)
{
    return audit_ship(core, deadline_in(SHIP_MS), err) < 0 ? NULL : json_object();
}

void audit_table_offer(void)
{
    node_offer(OPERATION, answer_ship);
}

static int has_unplaced(const struct core *core, int64_t before, struct error *err)
{
    auto_db db = store_read(core->store);
    return db_run(db, "SELECT 1 FROM audit WHERE place = 0 AND logged_at < $1 LIMIT 1",
                  DB_ARGS(DB_INT(before)), err);
}

static int place_batch(const struct core *core, int64_t before, struct error *err)
{
    static const char place[] =
        "UPDATE audit SET place = ranked.turn + (SELECT MAX(place) FROM audit)"
        " FROM (SELECT id, ROW_NUMBER() OVER (ORDER BY logged_at, id) AS turn FROM audit"
        " WHERE place = 0 AND logged_at < $1 ORDER BY logged_at, id LIMIT $2) ranked"
        " WHERE audit.id = ranked.id";
    auto_db db = store_begin(core->store, err);
    if (!db || db_run(db, place, DB_ARGS(DB_INT(before), DB_INT(PLACE_BATCH)), err) < 0)
        return -1;
    return db_commit(db, err);
}

int audit_table_chore(const struct core *core, struct error *err)
{
    int64_t deadline = deadline_in(SHIP_MS);
    int overdue;
    while ((overdue = has_unplaced(core, epoch_ms() - OVERDUE_MS, err)) > 0 &&
           monotonic_ms() < deadline)
        if (place_batch(core, epoch_ms() - SETTLED_MS, err) < 0)
            return -1;
    return MIN(overdue, 0);
}

/*
 * Brings in what the nodes have logged until now, and returns 1 if there is yet more to place. The
 * lines of a node that does not answer get later places.
 */
static int catch_up(const struct core *core, struct error *err)
{
    int64_t began_at = epoch_ms();
    auto_json *request = json_object();
    auto_json *answers = survey_others(core, OPERATION, request, deadline_in(SURVEY_MS), NULL, err);
    if (!answers || audit_ship(core, deadline_in(SHIP_MS), err) < 0)
        return -1;
    int unplaced = has_unplaced(core, INT64_MAX, err);
    if (unplaced <= 0)
        return unplaced;
    return place_batch(core, INT64_MAX, err) < 0 ? -1 : has_unplaced(core, began_at, err);
}

static int list_lines(struct db *db, const struct audit_query *query, int64_t end,
                      struct db_rows *into, struct error *err)
{
#define WITHIN "place > $1 AND place <= $2 AND logged_at >= $3 ORDER BY place LIMIT $4"
    json_t *ids = (json_t *)query->project_ids;
    const char *only =
        json_object_size(ids) == 1 ? json_object_iter_key(json_object_iter(ids)) : NULL;
    struct db_values args = DB_ARGS(DB_INT(query->offset), DB_INT(end), DB_INT(query->since),
                                    DB_INT((int64_t)query->limit), DB_TEXT(only));
    args.count -= !only;
    return db_list(db, &line_table, only ? "WHERE project_id = $5 AND " WITHIN : "WHERE " WITHIN,
                   args, into, err);
#undef WITHIN
}

/* Returns 1 if it has stopped short of the last place. */
static int read_placed(const struct core *core, struct audit_query *query, json_t *into,
                       struct error *err)
{
    auto_db db = store_read(core->store);
    int64_t last;
    if (db_number(db, "SELECT MAX(place) FROM audit", DB_NO_ARGS, &last, err) < 0)
        return -1;
    int64_t end = MIN(last, query->offset + SCAN_MAX);
    while (query->offset < end) {
        auto_rows lines = {0};
        if (list_lines(db, query, end, &lines, err) < 0)
            return -1;
        for (size_t i = 0; i < lines.count; i++) {
            const struct line *line = db_rows_at(&lines, i);
            auto_json *event = json_parse_object(bytes_of_text(line->text));
            query->offset = line->place;
            if (!audit_query_wants(query, event))
                continue;
            json_put_text(event, "node", line->node_id);
            json_array_append(into, event);
            if (json_array_size(into) == query->limit)
                return 1;
        }
        if (lines.count < query->limit)
            query->offset = end;
    }
    return end < last;
}

int audit_table_read(const struct core *core, struct audit_query *query, json_t *into,
                     struct error *err)
{
    /* Only the last page costs the other nodes anything. */
    int more = read_placed(core, query, into, err);
    if (more != 0)
        return MIN(more, 0);
    int unplaced = catch_up(core, err);
    if (unplaced < 0 || (more = read_placed(core, query, into, err)) < 0)
        return -1;
    if (!more && !unplaced)
        query->offset = -1;
    return 0;
}
