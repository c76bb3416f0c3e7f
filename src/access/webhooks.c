#include "access/webhooks.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>

#include "access/projects.h"
#include "base/encoding.h"
#include "base/log.h"
#include "base/text.h"
#include "core/secrets.h"
#include "http/request.h"

#define ATTEMPTS_MAX 10
#define ATTEMPT_MS 10000
#define FIRST_RETRY_MS 1000

int webhook_configure(const struct core *core, struct project *project, const char *url,
                      struct buf *secret, struct error *err)
{
    auto_json *sealed = json_object();
    if (url) {
        if (url_parse(url, &(struct url){0}, err) < 0)
            return fail_context(err, "webhookUrl");
        char random[ID_SIZE];
        id_generate("whsec_", random);
        buf_add_text(secret, random);
        json_put_text(sealed, "secret", random);
    }
    row_set(&project->webhook_url, url ? url : "");
    secrets_seal(core, project->id, sealed, &project->sealed_webhook);
    return 0;
}

static int raise_for(struct db *db, struct session *session, struct error *err)
{
    auto_project project = {0};
    if (project_find(db, session->project_id, &project, err) < 0)
        return -1;
    struct delivery delivery = {.due_at = epoch_ms()};
    id_generate("evt_", delivery.id);
    TEXT_COPY(delivery.project_id, project.id);
    session->notified_of = session->started_at + session->timeout;

    json_t *payload = JSON("{s{ss} s{ss} s{ss} s{ss sI}}", "team", "id", project.team_id, "project",
                           "id", project.id, "sandbox", "name", session->sandbox_name, "session",
                           "id", session->id, "expiresAt", (json_int_t)session->notified_of);
    auto_json *event = JSON("{ss ss sI so}", "id", delivery.id, "type", "sandbox.session.expiring",
                            "createdAt", (json_int_t)delivery.due_at, "payload", payload);
    auto_buf body = {0};
    json_append(event, &body);
    delivery.body = body.data;
    if (db_insert(db, &delivery_table, &delivery, err) < 0)
        return -1;
    return db_update(db, &session_table, session, err);
}

/*
 * Lists the rows inside a transaction, or returns 0 without one if there are none, as is usual.
 * $1 is the time, and $2 this node.
 */
static int begin_with(struct core *core, const struct db_table *table, const char *clauses,
                      struct db_rows *rows, struct db **ret_db, struct error *err)
{
    struct db_values args = DB_ARGS(DB_INT(epoch_ms()), DB_TEXT(core->node_id));
    auto_rows glance = {0};
    auto_db reader = store_read(core->store);
    if (db_list(reader, table, clauses, args, &glance, err) < 0)
        return -1;
    db_release(&reader);
    if (glance.count == 0)
        return 0;
    *ret_db = store_begin(core->store, err);
    return !*ret_db || db_list(*ret_db, table, clauses, args, rows, err) < 0 ? -1 : 1;
}

int webhooks_raise(struct core *core, struct error *err)
{
    static const char due[] =
        "WHERE stopped_at = 0 AND node_id = $2 AND requested_stop_at = 0"
        " AND notified_of <> started_at + timeout"
        " AND $1 BETWEEN started_at + timeout - lead_time AND started_at + timeout"
        " AND EXISTS (SELECT 1 FROM projects WHERE projects.id = project_id AND webhook_url <> '')";
    auto_rows sessions = {0};
    auto_db db = NULL;
    int any = begin_with(core, &session_table, due, &sessions, &db, err);
    if (any <= 0)
        return any;
    for (size_t i = 0; i < sessions.count; i++)
        if (raise_for(db, db_rows_at(&sessions, i), err) < 0)
            return -1;
    return db_commit(db, err);
}

static void add_signature(struct buf *out, const char *header, const EVP_MD *hash,
                          const char *secret, struct bytes body)
{
    uint8_t signature[EVP_MAX_MD_SIZE];
    char hex[2 * EVP_MAX_MD_SIZE + 1];
    unsigned len = 0;
    must(HMAC(hash, secret, (int)strlen(secret), body.at, body.len, signature, &len));
    hex_encode(bytes_of(signature, len), hex);
    buf_printf(out, "%s: %s\r\n", header, hex);
}

static int post(struct core *core, const struct delivery *delivery, struct error *err)
{
    auto_project project = {0};
    auto_db db = store_read(core->store);
    int found = project_find(db, delivery->project_id, &project, err);
    db_release(&db);
    if (found <= 0 || !*project.webhook_url)
        return MIN(found, 0);

    struct url url;
    int64_t deadline = deadline_in(ATTEMPT_MS);
    auto_json *sealed = secrets_open(core, project.id, project.sealed_webhook, err);
    auto_conn conn =
        !sealed || url_parse(project.webhook_url, &url, err) < 0
            ? NULL
            : proxy_http_connect(&core->proxy, &url, core->host.settings.extra_ca, deadline, err);
    if (!conn)
        return -1;
    const char *secret = json_text_at(sealed, "secret");
    struct bytes body = bytes_of_text(delivery->body);
    http_request_begin(conn, "POST", url.path, url.authority);
    add_signature(&conn->output, "x-vercel-signature", EVP_sha1(), secret, body);
    add_signature(&conn->output, "x-sandlot-signature", EVP_sha256(), secret, body);
    http_request_body(conn, "application/json", body);
    http_flush(conn, deadline);
    if (http_read_head(conn, deadline, err) < 0)
        return -1;
    int status = conn->parser.status_code;
    return status / 100 == 2 ? 0 : fail_internal(err, "it answered %d", status);
}

struct attempt {
    struct core *core;
    struct delivery delivery;
};

static void *attempt_delivery(void *argument)
{
    auto_free struct attempt *attempt = argument;
    struct delivery *delivery = &attempt->delivery;
    struct error err;
    bool failed = post(attempt->core, delivery, &err) < 0;
    bool retries = failed && delivery->attempts < ATTEMPTS_MAX;
    if (failed && !retries)
        log_line("gave up on the webhook %s: %s", delivery->id, err.message);

    int64_t due_at = epoch_ms() + (FIRST_RETRY_MS << MIN(delivery->attempts - 1, ATTEMPTS_MAX));
    auto_db db = store_begin(attempt->core->store, &err);
    if (db && db_run(db,
                     retries ? "UPDATE deliveries SET due_at = $2 WHERE id = $1"
                             : "DELETE FROM deliveries WHERE id = $1",
                     DB_ARGS(DB_TEXT(delivery->id), DB_INT(due_at)), &err) == 0)
        db_commit(db, &err);
    db_row_free(&delivery_table, delivery);
    return NULL;
}

int webhooks_deliver(struct core *core, struct error *err)
{
    auto_rows due = {0};
    auto_db db = NULL;
    int any = begin_with(core, &delivery_table, "WHERE due_at <= $1 ORDER BY due_at LIMIT 64", &due,
                         &db, err);
    if (any <= 0)
        return any;
    for (size_t i = 0; i < due.count; i++) {
        /* If we die during the attempt, this is when the next daemon tries again. */
        struct delivery *delivery = db_rows_at(&due, i);
        delivery->attempts++;
        delivery->due_at = epoch_ms() + ATTEMPT_MS + FIRST_RETRY_MS;
        if (db_update(db, &delivery_table, delivery, err) < 0)
            return -1;
    }
    if (db_commit(db, err) < 0)
        return -1;
    for (size_t i = 0; i < due.count; i++) {
        struct delivery *delivery = db_rows_at(&due, i);
        struct attempt *attempt = NEW(struct attempt);
        *attempt = (struct attempt){core, *delivery};
        if (thread_start(attempt_delivery, attempt, NULL) < 0)
            free(attempt);
        else
            delivery->body = NULL;
    }
    return 0;
}
