#include "store/postgres_link.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>

#include "base/io.h"
#include "base/text.h"
#include "store/postgres_dialect.h"

#define OLDEST_SERVER 140000
#define TYPE_BIGINT 20
#define TYPE_TEXT 25

/*
 * The kernel tells a server that is cut off from one that is busy, within some three seconds.
 * These are for one that hangs, and are longer than its own statement_timeout.
 */
#define ANSWER_MS 17000
#define MIGRATION_MS 3600000

/*
 * A node that is cut off loses the writers' lock, or its place in the queue for it, within five
 * seconds. Those who wait for the lock outlast that.
 */
static const char session_settings[] =
    "SET idle_in_transaction_session_timeout = '5s'; SET tcp_user_timeout = '5s';"
    "SET tcp_keepalives_idle = 2; SET tcp_keepalives_interval = 1; SET tcp_keepalives_count = 3;"
    "SET client_connection_check_interval = '1s'; SET statement_timeout = '15s';"
    "SET lock_timeout = 0; SET synchronous_commit = on; SET jit = off;"
    "SET default_transaction_isolation = 'read committed'; SET standard_conforming_strings = on";

#define fail_unavailable(err, ...) fail(err, 503, DB_UNAVAILABLE, __VA_ARGS__)

int pg_check_url(const char *url, struct error *err)
{
    /* Otherwise libpq takes a part of the password for a host or a port, and may show it. */
    const char *authority = strstr(url, "//") + 2, *last_at = strrchr(authority, '@');
    if (last_at && authority + strcspn(authority, "@/") != last_at)
        return fail_input(err, "in its URL, write a password's @ as %%40, and its / as %%2F");
    PQconninfoOption *options = pq.conninfoParse(url, NULL);
    if (!options)
        return fail_input(err, "its URL is malformed, or has a parameter that libpq lacks");
    pq.conninfoFree(options);
    return 0;
}

void pg_link_close(struct pg_link *link)
{
    if (link->conn)
        pq.finish(link->conn);
    statements_clear(&link->statements);
    *link = (struct pg_link){0};
}

void pg_link_check(struct pg_link *link)
{
    if (link->conn && poll(&(struct pollfd){pq.socket(link->conn), POLLIN}, 1, 0) != 0)
        pg_link_close(link);
}

bool pg_link_in_transaction(const struct pg_link *link)
{
    return link->conn && pq.transactionStatus(link->conn) != PQTRANS_IDLE;
}

static int fail_link(struct pg_link *link, struct error *err)
{
    const char *reason = pq.errorMessage(link->conn);
    if (!*reason)
        reason = "no answer in time";
    error_set(err, 503, DB_UNAVAILABLE, "%.*s", (int)strcspn(reason, "\n"), reason);
    pg_link_close(link);
    return -1;
}

static int fail_statement(const PGresult *result, struct error *err)
{
    /* Connections, conflicts, resources, shutdowns and timeouts, the disk, and a standby. */
    static const char *const passing[] = {"08", "40", "53", "55P03", "57", "58", "25006", "25P03"};
    const char *state = pq.resultErrorField(result, PG_DIAG_SQLSTATE);
    const char *message = pq.resultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    if (!state || !message)
        return fail_unavailable(err, "its answer was cut short");
    for (size_t i = 0; i < ARRAY_LEN(passing); i++)
        if (text_after(state, passing[i]))
            return fail_unavailable(err, "%s", message);
    if (text_equal(state, "54000"))
        return fail_input(err, "a value is too long for the database");
    return fail_internal(err, "metadata store: %s", message);
}

static bool wait_for_result(PGconn *conn, int64_t deadline)
{
    for (;;) {
        int unsent = pq.flush(conn);
        if (unsent == 0 && !pq.isBusy(conn))
            return true;
        if (unsent < 0 ||
            io_wait(pq.socket(conn), unsent ? POLLIN | POLLOUT : POLLIN, deadline) < 0 ||
            !pq.consumeInput(conn))
            return false;
    }
}

static void result_clear(PGresult **result)
{
    pq.clear(TAKE(*result));
}

#define auto_result CLEANUP(result_clear) PGresult *

/* Returns the last result of what was just sent. Statements end at the first that fails. */
static PGresult *receive(struct pg_link *link, bool was_sent, int64_t patience, struct error *err)
{
    int64_t deadline = deadline_in(patience);
    auto_result last = NULL;
    bool is_whole = false;
    while (was_sent && !is_whole && wait_for_result(link->conn, deadline)) {
        PGresult *result = pq.getResult(link->conn);
        is_whole = !result;
        if (result) {
            result_clear(&last);
            last = result;
        }
    }
    if (!is_whole || pq.status(link->conn) != CONNECTION_OK) {
        fail_link(link, err);
        return NULL;
    }
    if (pq.resultStatus(last) == PGRES_COMMAND_OK || pq.resultStatus(last) == PGRES_TUPLES_OK)
        return TAKE(last);
    /* A server that has become a standby stays one, so the next attempt starts afresh. */
    if (fail_statement(last, err) < 0 && err->status == 503)
        pg_link_close(link);
    return NULL;
}

static int run_within(struct pg_link *link, const char *sql, int64_t patience, struct error *err)
{
    auto_result result = receive(link, pq.sendQuery(link->conn, sql), patience, err);
    return result ? 0 : -1;
}

int pg_link_run(struct pg_link *link, const char *sql, struct error *err)
{
    return run_within(link, sql, ANSWER_MS, err);
}

int pg_link_migrate(struct pg_link *link, const char *sql, struct error *err)
{
    auto_buf script = {0};
    buf_add_text(&script, "SET LOCAL statement_timeout = 0;");
    pg_translate_schema(sql, &script);
    return run_within(link, script.data, MIGRATION_MS, err);
}

/* Returns its name. Types are always given, since the server cannot infer those of all values. */
static const char *prepare(struct pg_link *link, const char *sql, struct db_values args,
                           struct error *err)
{
    auto_buf key = {0};
    for (size_t i = 0; i < args.count; i++)
        buf_add_text(&key, args.items[i].text ? "t" : "n");
    buf_add_text(&key, " ");
    buf_add_text(&key, sql);
    const char *known = statements_find(&link->statements, key.data);
    if (known)
        return known;

    auto_free Oid *types = must(calloc(args.count + 1, sizeof *types));
    for (size_t i = 0; i < args.count; i++)
        types[i] = args.items[i].text ? TYPE_TEXT : TYPE_BIGINT;
    auto_buf translated = {0};
    pg_translate_statement(sql, args, &translated);
    char name[16];
    snprintf(name, sizeof name, "s%u", link->prepared_count++);
    bool was_sent = pq.sendPrepare(link->conn, name, translated.data, (int)args.count, types);
    auto_result result = receive(link, was_sent, ANSWER_MS, err);
    if (!result)
        return NULL;
    char *kept = must(strdup(name));
    statements_add(&link->statements, key.data, kept, free);
    return kept;
}

PGresult *pg_link_query(struct pg_link *link, const char *sql, struct db_values args,
                        struct error *err)
{
    const char *name = prepare(link, sql, args, err);
    if (!name)
        return NULL;
    auto_strings values = {0};
    for (size_t i = 0; i < args.count; i++) {
        auto_buf value = {0};
        if (args.items[i].text)
            pg_translate_text(args.items[i].text, &value);
        else
            buf_printf(&value, "%" PRId64, args.items[i].number);
        strings_add(&values, buf_text(&value));
    }
    bool was_sent = pq.sendQueryPrepared(link->conn, name, (int)args.count,
                                         (const char *const *)values.items, NULL, NULL, 0);
    return receive(link, was_sent, ANSWER_MS, err);
}

static void ignore_notice(void *context, const char *message)
{
}

static int check_server(PGconn *conn, struct error *err)
{
    const char *encoding = pq.parameterStatus(conn, "server_encoding");
    if (pq.serverVersion(conn) < OLDEST_SERVER)
        return fail_internal(err, "it must be PostgreSQL %d or later", OLDEST_SERVER / 10000);
    if (!encoding || !(text_equal(encoding, "UTF8") || text_equal(encoding, "SQL_ASCII")))
        return fail_internal(err, "its encoding must be UTF8");
    return 0;
}

int pg_link_open(struct pg_link *link, const char *url, struct error *err)
{
    /* The URL overrides those before it. */
    const char *const options[][2] = {
        {"application_name", "sandlot"},
        {"connect_timeout", "3"},
        {"tcp_user_timeout", "3000"},
        {"keepalives_idle", "1"},
        {"keepalives_interval", "1"},
        {"keepalives_count", "3"},
        {"target_session_attrs", "read-write"},
        {"dbname", url},
        {"client_encoding", "UTF8"},
    };
    const char *names[ARRAY_LEN(options) + 1] = {0}, *values[ARRAY_LEN(options) + 1] = {0};
    for (size_t i = 0; i < ARRAY_LEN(options); i++) {
        names[i] = options[i][0];
        values[i] = options[i][1];
    }
    /* Only the blocking call gives each of a URL's hosts its own timeout. */
    link->conn = must(pq.connectdbParams(names, values, true));
    if (pq.status(link->conn) != CONNECTION_OK || pq.setnonblocking(link->conn, true) < 0)
        return fail_link(link, err);
    pq.setNoticeProcessor(link->conn, ignore_notice, NULL);
    if (check_server(link->conn, err) == 0 && pg_link_run(link, session_settings, err) == 0)
        return 0;
    pg_link_close(link);
    return -1;
}
