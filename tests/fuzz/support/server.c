#include "server.h"

#include <fcntl.h>

#include "access/access.h"
#include "access/projects.h"
#include "api/router.h"
#include "base/file.h"
#include "capacity/stats.h"
#include "core/jobs.h"
#include "core/secrets.h"
#include "core/uplink.h"
#include "engine/container.h"
#include "firewall/policies.h"
#include "fuzz.h"
#include "metrics/counters.h"
#include "supply/image_names.h"
#include "supply/image_rules.h"
#include "supply/pool.h"

struct core server = {.url = "http://127.0.0.1:7263",
                      .port_urls = {.domain = "localhost", .port = 7263},
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .changed = PTHREAD_COND_INITIALIZER,
                      .closing = true};
struct buf server_admin_secret;

static void open_host(struct host *host)
{
    struct error err;
    auto_free char *scratch = must(getcwd(NULL, 0));
    path_format(host->home.state, "%s/home", scratch);
    path_format(host->home.cache, "%s/cache", scratch);
    /* With this PATH, no helper program is found. */
    INVARIANT(clearenv() == 0 && setenv("PATH", scratch, 1) == 0);
    SUCCEEDS(home_create(&host->home, &err), &err);
    SUCCEEDS(settings_load(&host->home, &host->settings, &err), &err);
    host->settings.pool_size = host->settings.disk_reserve = 0;
    host->engine = &engine_container;
    host->networked = true;
}

void server_open(void)
{
    struct error err;
    open_host(&server.host);
    counters_open();
    stats_open(&server);
    jobs_open(&server);
    jobs_close(&server);
    INVARIANT((server.uplink = uplink_load(&server, &err)));
    SUCCEEDS(image_rules_load(&server, &err), &err);
    SUCCEEDS(secrets_load_key(&server, true, &err), &err);
    INVARIANT((server.store = store_open("home/sandlot.db", &err)));
    SUCCEEDS(access_bootstrap(&server, &err), &err);
    SUCCEEDS(image_names_open(&server, &err), &err);
    SUCCEEDS(pool_start(&server, &err), &err);
    INVARIANT(file_read("home/admin-token", MIB, &server_admin_secret) == 0);
    server_admin_secret.len = strlen(text_trim(server_admin_secret.data));
}

static void add_sandbox(struct db *db, const struct project *project)
{
    struct error err;
    auto_sandbox sandbox = {"sbx_1",    .name = "box",    .status = "stopped",
                            .vcpus = 1, .region = "iad1", .session_id = "ses_1"};
    auto_session session = {"ses_1", "sbx_1", .sandbox_name = "box", .status = "stopped",
                            .stopped_at = 1};
    TEXT_COPY(sandbox.project_id, project->id);
    TEXT_COPY(session.project_id, project->id);
    auto_json *policy = JSON("{ss}", "mode", "allow-all");
    SUCCEEDS(policies_store(&server, sandbox.id, policy, "policy", &sandbox.network_policy,
                            &sandbox.sealed_policy, &err),
             &err);
    auto_json *env = json_object();
    secrets_seal(&server, sandbox.id, env, &sandbox.sealed_env);
    row_set(&session.network_policy, sandbox.network_policy);
    SUCCEEDS(db_insert(db, &sandbox_table, &sandbox, &err), &err);
    SUCCEEDS(db_insert(db, &session_table, &session, &err), &err);
}

void server_reset(void)
{
    static const char *const removals[] = {
        "DELETE FROM sandboxes",
        "DELETE FROM sessions",
        "DELETE FROM drives",
        "DELETE FROM secrets",
        "DELETE FROM network_grants",
        "DELETE FROM networks",
        "DELETE FROM tokens WHERE file = ''",
        ("DELETE FROM projects WHERE name <> '" DEFAULT_PROJECT "'"),
        "DELETE FROM teams WHERE id NOT IN (SELECT team_id FROM projects)",
    };
    struct error err;
    auto_db db = must(store_begin(server.store, &err));
    for (size_t i = 0; i < ARRAY_LEN(removals); i++)
        SUCCEEDS(db_run(db, removals[i], DB_NO_ARGS, &err), &err);
    auto_project project = {0};
    INVARIANT(project_find(db, DEFAULT_PROJECT, &project, &err) > 0);
    add_sandbox(db, &project);
    SUCCEEDS(db_commit(db, &err), &err);
    INVARIANT(truncate("home/audit.log", 0) == 0 || errno == ENOENT);
}

int server_answer(struct http_conn *conn)
{
    buf_clear(&conn->output);
    router_serve(&server, conn);
    const char *reply = buf_text(&conn->output), *body = strstr(reply, "\r\n\r\n");
    if (conn->status == 500 || conn->status == 0)
        fuzz_fail(__FILE__, __LINE__, "the server is at fault: %s", reply);
    if (conn->status >= 400 && conn->parser.method != HTTP_HEAD && !strstr(reply, "\"checks\"")) {
        auto_json *answer = body ? json_parse_object(bytes_of_text(body)) : NULL;
        const json_t *error = json_object_get(answer, "error");
        INVARIANT(*json_text_at(error, "code") && *json_text_at(error, "message") &&
                  fuzz_is_printable(json_text_at(error, "message")));
    }
    return conn->status;
}
