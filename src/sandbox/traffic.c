#include "sandbox/traffic.h"

#include <inttypes.h>

#include "base/text.h"
#include "cluster/calls.h"
#include "cluster/roster.h"
#include "cluster/survey.h"
#include "core/keepers.h"
#include "firewall/policies.h"
#include "firewall/suggestion.h"
#include "storage/replicas.h"

/* Far more than a keeper writes to one. */
#define FILE_MAX (16 * MIB)
#define ASK_LOG "traffic.log"
#define ASK_USED "traffic.used"
#define ASK_MS 5000

static int read_lines(const struct core *core, const char *session_id, const char *name,
                      struct buf *into, struct error *err)
{
    const char *path = PATH("%s/%s", HOME_SESSION(&core->host.home, session_id), name);
    if (file_read(path, FILE_MAX, into) < 0 && errno != ENOENT)
        return fail_internal(err, "read %s: %m", path);
    return 0;
}

struct reading {
    struct session session;
    int64_t seq; /* of the last entry taken from it */
    json_t *entries;
    size_t limit;
};

static void reading_free(struct reading *reading)
{
    session_free(&reading->session);
    json_decref(reading->entries);
}

static void take_entries(struct bytes lines, struct reading *reading)
{
    for (struct bytes line;
         json_array_size(reading->entries) < reading->limit && bytes_take_line(&lines, &line);) {
        /* A follower has seen nearly every line, and should not pay to parse them again. */
        const char *number = text_after((const char *)line.at, "{\"seq\":");
        if (number && strtoll(number, NULL, 10) <= reading->seq)
            continue;
        auto_json *entry = json_parse_object(line);
        if (json_int_at(entry, "seq") <= reading->seq)
            continue;
        reading->seq = json_int_at(entry, "seq");
        json_array_append(reading->entries, entry);
    }
}

static int read_here(const struct core *core, struct reading *reading, struct error *err)
{
    /* In this order, a rotation in between makes one file appear twice, and none get skipped. */
    auto_buf newer = {0};
    auto_buf older = {0};
    if (read_lines(core, reading->session.id, KEEPER_NETWORK_LOG, &newer, err) < 0 ||
        read_lines(core, reading->session.id, KEEPER_NETWORK_LOG ".old", &older, err) < 0)
        return -1;
    take_entries(buf_bytes(&older), reading);
    take_entries(buf_bytes(&newer), reading);
    return 0;
}

static json_t *answer_log(struct core *core, const json_t *request, struct error *err)
{
    CLEANUP(reading_free)
    struct reading reading = {.seq = json_int_at(request, "seq"),
                              .entries = json_array(),
                              .limit = (size_t)json_int_at(request, "limit")};
    TEXT_COPY(reading.session.id, json_text_at(request, "session"));
    return read_here(core, &reading, err) < 0 ? NULL : JSON("{sO}", "entries", reading.entries);
}

static int read_elsewhere(const struct core *core, struct reading *reading, struct error *err)
{
    size_t room = reading->limit - json_array_size(reading->entries), i;
    json_t *entry, *request = JSON("{ss sI sI}", "session", reading->session.id, "seq",
                                   (json_int_t)reading->seq, "limit", (json_int_t)room);
    auto_json *answer =
        node_call(core, reading->session.node_id, ASK_LOG, request, deadline_in(ASK_MS), err);
    json_array_foreach (json_object_get(answer, "entries"), i, entry) {
        reading->seq = json_int_at(entry, "seq");
        json_array_append(reading->entries, entry);
    }
    return answer ? 0 : -1;
}

enum whereabouts {
    HERE,
    ON_ITS_NODE,
    LOST,
};

/* Says where a session's files are, once it has fetched them if they were uploaded; or -1. */
static int locate(struct core *core, const struct session *session, struct error *err)
{
    if (session->logs_gone)
        return HERE;
    if (*session->object)
        return replicas_fetch_logs(core, session, err) < 0 ? -1 : HERE;
    if (text_equal(session->node_id, core->node_id))
        return HERE;
    struct node node = {0};
    int found = roster_find(core, session->node_id, &node, err);
    return found < 0 ? -1 : found && node_is_present(&node) ? ON_ITS_NODE : LOST;
}

/* A lost one has no entries, or a follower would never get past it. */
static int read_session(struct core *core, struct reading *reading, struct error *err)
{
    int place = locate(core, &reading->session, err);
    return place == HERE          ? read_here(core, reading, err)
           : place == ON_ITS_NODE ? read_elsewhere(core, reading, err)
                                  : MIN(place, 0);
}

/* A cursor is a session's id, a dot, and a number. */
static int seek(struct core *core, const struct sandbox *sandbox, const char *cursor,
                struct reading *reading, struct error *err)
{
    const char *dot = strchr(cursor, '.');
    auto_db db = store_read(core->store);
    int found = 0;
    if (dot && text_to_int(dot + 1, 0, INT64_MAX, &reading->seq))
        found = db_get(
            db, &session_table, "WHERE id = $1 AND sandbox_id = $2",
            DB_ARGS(DB_TEXT(PATH("%.*s", (int)(dot - cursor), cursor)), DB_TEXT(sandbox->id)),
            &reading->session, err);
    return found == 0 ? fail_input(err, "cursor is not one of this sandbox's log") : MIN(found, 0);
}

/* Returns 0 if there is no more to read for now. */
static int next_session(struct core *core, struct reading *reading, struct error *err)
{
    const struct session *done = &reading->session;
    if (!done->stopped_at || json_array_size(reading->entries) == reading->limit)
        return 0;
    auto_db db = store_read(core->store);
    int found = db_get(
        db, &session_table, "WHERE sandbox_id = $1 AND created_at > $2 ORDER BY created_at",
        DB_ARGS(DB_TEXT(done->sandbox_id), DB_INT(done->created_at)), &reading->session, err);
    if (found > 0)
        reading->seq = 0;
    return found;
}

json_t *traffic_log(struct core *core, const struct sandbox_view *view, const char *cursor,
                    size_t limit, struct error *err)
{
    CLEANUP(reading_free) struct reading reading = {.entries = json_array(), .limit = limit};
    if (seek(core, &view->sandbox, cursor ? cursor : PATH("%s.0", view->session.id), &reading,
             err) < 0)
        return NULL;
    for (int more = 1; more != 0;)
        if (read_session(core, &reading, err) < 0 || (more = next_session(core, &reading, err)) < 0)
            return NULL;
    return JSON("{sO so sb}", "entries", reading.entries, "cursor",
                json_sprintf("%s.%" PRId64, reading.session.id, reading.seq), "running",
                !view->session.stopped_at);
}

/* Adds each line to a set, since most sessions use what others have. */
static int read_used(const struct core *core, const char *session_id, json_t *lines,
                     struct error *err)
{
    auto_buf text = {0};
    auto_buf key = {0};
    if (read_lines(core, session_id, KEEPER_NETWORK_USED, &text, err) < 0)
        return -1;
    for (struct bytes rest = buf_bytes(&text), line; bytes_take_line(&rest, &line);) {
        auto_json *use = json_parse_object(line);
        buf_clear(&key);
        if (use)
            json_append(use, &key);
        json_object_set(lines, buf_text(&key), use ? use : json_null());
    }
    return 0;
}

static json_t *answer_used(struct core *core, const json_t *request, struct error *err)
{
    auto_json *used = json_object();
    size_t i;
    json_t *session;
    json_array_foreach (json_object_get(request, "sessions"), i, session)
        if (read_used(core, json_text_at(session, "id"), used, err) < 0)
            return NULL;
    return JSON("{sO}", "used", used);
}

void traffic_offer(void)
{
    node_offer(ASK_LOG, answer_log);
    node_offer(ASK_USED, answer_used);
}

/* What is out of reach makes the suggestion incomplete. */
static int add_sessions(struct core *core, const struct db_rows *sessions,
                        struct suggestion *suggestion, struct error *err)
{
    auto_json *used = json_object();
    auto_json *requests = json_object();
    for (size_t i = 0; i < sessions->count; i++) {
        const struct session *session = db_rows_at(sessions, i);
        int place = locate(core, session, err);
        if (place < 0 || (place == HERE && read_used(core, session->id, used, err) < 0))
            return -1;
        suggestion->complete &= place != LOST;
        if (place != ON_ITS_NODE)
            continue;
        if (!json_object_get(requests, session->node_id))
            json_object_set_new(requests, session->node_id, JSON("{s[]}", "sessions"));
        json_t *wanted = json_object_get(json_object_get(requests, session->node_id), "sessions");
        json_array_append_new(wanted, JSON("{ss}", "id", session->id));
    }
    auto_json *answers = survey_some(core, ASK_USED, requests, deadline_in(ASK_MS));
    suggestion->complete &= json_object_size(answers) == json_object_size(requests);
    const char *key;
    json_t *value;
    json_object_foreach (answers, key, value)
        json_object_update(used, json_object_get(value, "used"));
    json_object_foreach (used, key, value)
        suggestion_add(suggestion, value);
    return 0;
}

json_t *traffic_suggest(struct core *core, const struct sandbox *sandbox, struct error *err)
{
    auto_json *request =
        policies_load(core, sandbox->id, sandbox->network_policy, sandbox->sealed_policy, err);
    auto_policy current = request ? policy_parse(request, "networkPolicy", err) : NULL;
    auto_rows sessions = {0};
    auto_db db = store_read(core->store);
    if (!current || db_list(db, &session_table, "WHERE sandbox_id = $1",
                            DB_ARGS(DB_TEXT(sandbox->id)), &sessions, err) < 0)
        return NULL;
    db_release(&db);

    auto_suggestion suggestion = suggestion_new();
    if (add_sessions(core, &sessions, &suggestion, err) < 0)
        return NULL;
    return suggestion_finish(&suggestion, current);
}
