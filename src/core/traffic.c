#include "core/traffic.h"

#include <inttypes.h>

#include "base/text.h"
#include "core/keepers.h"
#include "core/policies.h"
#include "core/suggestion.h"

/* Far more than a keeper writes to one. */
#define FILE_MAX (16 * MIB)

static int read_lines(const struct core *core, const char *session_id, const char *name,
                      struct buf *into, struct error *err)
{
    const char *path = PATH("%s/%s", HOME_SESSION(&core->host.home, session_id), name);
    if (file_read(path, FILE_MAX, into) < 0 && errno != ENOENT)
        return fail_internal(err, "read %s: %m", path);
    return 0;
}

/* A last line without its end is still being written. */
static bool take_line(struct bytes *in, struct bytes *ret)
{
    const uint8_t *end = in->len ? memchr(in->at, '\n', in->len) : NULL;
    return end && bytes_take(in, (size_t)(end - in->at) + 1, ret);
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
         json_array_size(reading->entries) < reading->limit && take_line(&lines, &line);) {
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

static int read_session(const struct core *core, struct reading *reading, struct error *err)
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
    for (size_t i = 0; i < sessions.count; i++) {
        const struct session *session = db_rows_at(&sessions, i);
        auto_buf text = {0};
        if (read_lines(core, session->id, KEEPER_NETWORK_USED, &text, err) < 0)
            return NULL;
        for (struct bytes lines = buf_bytes(&text), line; take_line(&lines, &line);) {
            auto_json *use = json_parse_object(line);
            suggestion_add(&suggestion, use);
        }
    }
    return suggestion_finish(&suggestion, current);
}
