#include "api/routes.h"

#include "api/archive_routes.h"
#include "api/drive_routes.h"
#include "api/handlers.h"
#include "api/image_routes.h"
#include "api/node_routes.h"
#include "api/review_routes.h"
#include "api/upkeep_routes.h"
#include "base/encoding.h"
#include "base/text.h"

#define SEGMENTS_MAX 12

#define SANDBOXES "/v2/sandboxes"
#define SESSION ROUTE_SESSION
#define OWN "/sandlot/v1"
#define PAGED "limit cursor sortOrder "

/* The first match wins. */
static const struct route routes[] = {
    {HTTP_POST, SANDBOXES, NEEDS_WRITE, handle_sandbox_create},
    {HTTP_POST, "/v3/sandboxes", NEEDS_WRITE, handle_sandbox_create},
    {HTTP_POST, "/v4/sandboxes", NEEDS_WRITE, handle_sandbox_create},
    {HTTP_GET, SANDBOXES, NEEDS_READ, handle_sandbox_list, PAGED "sortBy namePrefix tags status "},
    {HTTP_GET, SANDBOXES "/sessions", NEEDS_READ, handle_session_list, PAGED "name "},
    {HTTP_GET, SANDBOXES "/drives", NEEDS_READ, handle_drive_list, PAGED "sortBy namePrefix "},
    {HTTP_POST, SANDBOXES "/drives/*", NEEDS_WRITE, handle_drive_ensure},
    {HTTP_GET, SANDBOXES "/drives/*", NEEDS_READ, handle_drive_get},
    {HTTP_DELETE, SANDBOXES "/drives/*", NEEDS_WRITE, handle_drive_delete},
    {HTTP_POST, SANDBOXES "/drives/*/fork", NEEDS_WRITE, handle_drive_fork},
    {HTTP_GET, SANDBOXES "/snapshots", NEEDS_READ, handle_snapshot_list, PAGED "name "},
    {HTTP_GET, SANDBOXES "/snapshots/tree", NEEDS_READ, handle_snapshot_tree,
     "snapshotId limit sortOrder "},
    {HTTP_GET, SANDBOXES "/snapshots/*", NEEDS_READ, handle_snapshot_get},
    {HTTP_DELETE, SANDBOXES "/snapshots/*", NEEDS_WRITE, handle_snapshot_delete},
    {HTTP_GET, SANDBOXES "/*", NEEDS_READ, handle_sandbox_get, "resume "},
    {HTTP_PATCH, SANDBOXES "/*", NEEDS_WRITE, handle_sandbox_update},
    {HTTP_DELETE, SANDBOXES "/*", NEEDS_WRITE, handle_sandbox_delete, "deleteOrphanSnapshots "},
    {HTTP_POST, SANDBOXES "/*/fork", NEEDS_WRITE, handle_sandbox_fork},

    {HTTP_GET, "/v1/drives", NEEDS_READ, handle_drive_list, PAGED "sortBy namePrefix "},
    {HTTP_POST, "/v1/drives/*", NEEDS_WRITE, handle_drive_ensure},
    {HTTP_GET, "/v1/drives/*", NEEDS_READ, handle_drive_get},
    {HTTP_DELETE, "/v1/drives/*", NEEDS_WRITE, handle_drive_delete},
    {HTTP_POST, "/v1/drives/*/fork", NEEDS_WRITE, handle_drive_fork},

    {HTTP_GET, SESSION, NEEDS_READ, handle_session_get},
    {HTTP_POST, SESSION "/stop", NEEDS_WRITE, handle_session_stop},
    {HTTP_POST, SESSION "/snapshot", NEEDS_WRITE, handle_snapshot_take},
    {HTTP_POST, SESSION "/extend-timeout", NEEDS_WRITE, handle_session_extend},
    {HTTP_POST, SESSION "/network-policy", NEEDS_WRITE, handle_session_policy},

    {HTTP_POST, SESSION "/cmd", NEEDS_WRITE, handle_command_start, "wait logs "},
    {HTTP_GET, SESSION "/cmd", NEEDS_READ, handle_command_list},
    {HTTP_GET, SESSION "/cmd/*", NEEDS_READ, handle_command_get, "wait "},
    {HTTP_GET, SESSION "/cmd/*/logs", NEEDS_READ, handle_command_logs, "follow "},
    {HTTP_POST, SESSION "/cmd/*/kill", NEEDS_WRITE, handle_command_kill},
    {HTTP_POST, SESSION "/cmd/*/stdin", NEEDS_WRITE, handle_command_stdin},

    {HTTP_POST, SESSION "/fs/write", NEEDS_WRITE, handle_file_write, .streams_body = true},
    {HTTP_POST, SESSION "/fs/read", NEEDS_READ, handle_file_read},
    {HTTP_POST, SESSION "/fs/list", NEEDS_READ, handle_file_list},
    {HTTP_POST, SESSION "/fs/mkdir", NEEDS_WRITE, handle_file_mkdir},

    {HTTP_POST, SESSION "/interactive", NEEDS_WRITE, handle_terminal_ticket},
    {HTTP_GET, OWN "/terminals/*", NEEDS_NOTHING, handle_terminal_connect, "token "},
    {HTTP_GET, "/health", NEEDS_NOTHING, handle_health},
    {HTTP_GET, "/.well-known/jwks", NEEDS_NOTHING, handle_issuer_keys},
    {HTTP_GET, "/.well-known/openid-configuration", NEEDS_NOTHING, handle_issuer_configuration},

    {HTTP_GET, OWN "/snapshots/*/export", NEEDS_WRITE, handle_snapshot_export},
    {HTTP_POST, OWN "/snapshots/import", NEEDS_WRITE, handle_snapshot_import, .streams_body = true},
    {HTTP_GET, OWN "/storage", NEEDS_READ, handle_storage_measure},
    {HTTP_POST, OWN "/storage/gc", NEEDS_ADMIN, handle_storage_collect},
    {HTTP_POST, OWN "/storage/fsck", NEEDS_ADMIN, handle_storage_check},
    {HTTP_GET, OWN "/backup", NEEDS_ADMIN, handle_backup},

    {HTTP_GET, "/dashboard", NEEDS_NOTHING, handle_dashboard_file},
    {HTTP_GET, "/dashboard/*", NEEDS_NOTHING, handle_dashboard_file},
    {HTTP_POST, OWN "/dashboard/links", NEEDS_READ, handle_dashboard_link},
    {HTTP_POST, OWN "/dashboard/sign-in", NEEDS_NOTHING, handle_sign_in},
    {HTTP_DELETE, OWN "/dashboard/sign-in", NEEDS_READ, handle_sign_out},

    {HTTP_POST, OWN "/approvals", NEEDS_WRITE, handle_approval_ask},
    {HTTP_GET, OWN "/approvals", NEEDS_READ, handle_approval_list},
    {HTTP_GET, OWN "/approvals/*", NEEDS_READ, handle_approval_get, "wait "},
    {HTTP_POST, OWN "/approvals/*/answer", NEEDS_WRITE, handle_approval_answer},
    {HTTP_DELETE, OWN "/approvals/*", NEEDS_WRITE, handle_approval_withdraw},

    {HTTP_GET, "/healthz", NEEDS_NOTHING, handle_healthz},
    {HTTP_HEAD, "/healthz", NEEDS_NOTHING, handle_healthz},
    {HTTP_GET, "/metrics", NEEDS_METRICS, handle_metrics},
    {HTTP_GET, OWN "/stats", NEEDS_READ, handle_stats},
    {HTTP_GET, OWN "/sandboxes/*/stats", NEEDS_READ, handle_sandbox_stats, "since "},

    {HTTP_GET, OWN "/nodes", NEEDS_ADMIN, handle_node_list},
    {HTTP_POST, OWN "/nodes/*/drain", NEEDS_ADMIN, handle_node_drain},
    {HTTP_POST, OWN "/nodes/*/undrain", NEEDS_ADMIN, handle_node_undrain},
    {HTTP_DELETE, OWN "/nodes/*", NEEDS_ADMIN, handle_node_forget, "force "},

    {HTTP_GET, OWN "/status", NEEDS_READ, handle_status},
    {HTTP_GET, OWN "/usage", NEEDS_READ, handle_usage, "since until by "},
    {HTTP_GET, OWN "/audit", NEEDS_READ, handle_audit, "since cursor limit "},
    {HTTP_GET, OWN "/teams", NEEDS_ADMIN, handle_team_list},
    {HTTP_POST, OWN "/teams", NEEDS_ADMIN, handle_team_create},
    {HTTP_DELETE, OWN "/teams/*", NEEDS_ADMIN, handle_team_delete},
    {HTTP_GET, OWN "/projects", NEEDS_READ, handle_project_list},
    {HTTP_POST, OWN "/projects", NEEDS_ADMIN, handle_project_create},
    {HTTP_GET, OWN "/projects/*", NEEDS_READ, handle_project_get},
    {HTTP_PATCH, OWN "/projects/*", NEEDS_ADMIN, handle_project_update},
    {HTTP_DELETE, OWN "/projects/*", NEEDS_ADMIN, handle_project_delete},
    {HTTP_GET, OWN "/tokens", NEEDS_ADMIN, handle_token_list},
    {HTTP_POST, OWN "/tokens", NEEDS_ADMIN, handle_token_create},
    {HTTP_DELETE, OWN "/tokens/*", NEEDS_ADMIN, handle_token_revoke},

    {HTTP_GET, OWN "/sandboxes/*/network-log", NEEDS_READ, handle_network_log, "cursor limit "},
    {HTTP_GET, OWN "/sandboxes/*/network-suggestion", NEEDS_READ, handle_network_suggestion},
    {HTTP_GET, OWN "/images", NEEDS_READ, handle_image_list},
    {HTTP_DELETE, OWN "/images", NEEDS_WRITE, handle_image_delete, "reference "},
    {HTTP_POST, OWN "/images/pull", NEEDS_WRITE, handle_image_pull},
    {HTTP_POST, OWN "/images/import", NEEDS_WRITE, handle_image_import, "name vcpus ",
     .streams_body = true},
    {HTTP_POST, OWN "/images/update", NEEDS_ADMIN, handle_image_update},
    {HTTP_POST, OWN "/images/commit", NEEDS_WRITE, handle_image_commit},
    {HTTP_GET, OWN "/sandboxes/*/diff", NEEDS_WRITE, handle_sandbox_diff, "snapshotId path "},
    {HTTP_GET, OWN "/secrets", NEEDS_READ, handle_secret_list},
    {HTTP_PUT, OWN "/secrets/*", NEEDS_WRITE, handle_secret_set},
    {HTTP_DELETE, OWN "/secrets/*", NEEDS_WRITE, handle_secret_delete},
    {HTTP_GET, OWN "/networks", NEEDS_ADMIN, handle_network_list},
    {HTTP_POST, OWN "/networks", NEEDS_ADMIN, handle_network_create},
    {HTTP_GET, OWN "/networks/*", NEEDS_ADMIN, handle_network_get},
    {HTTP_PATCH, OWN "/networks/*", NEEDS_ADMIN, handle_network_update},
    {HTTP_DELETE, OWN "/networks/*", NEEDS_ADMIN, handle_network_delete},
};

/* `segments` ends with NULL. */
static bool matches(const char *pattern, char *const *segments, const char **ret_params)
{
    for (; *pattern == '/' && *segments; segments++) {
        size_t len = strcspn(++pattern, "/");
        if (*pattern == '*' && **segments)
            *ret_params++ = *segments;
        else if (strncmp(pattern, *segments, len) != 0 || (*segments)[len])
            return false;
        pattern += len;
    }
    return !*pattern && !*segments;
}

const struct route *route_find(llhttp_method_t method, char *path, const char **ret_params,
                               struct error *err)
{
    char shown[200];
    TEXT_COPY(shown, path);
    char *segments[SEGMENTS_MAX + 1] = {0};
    bool valid = !*strsep(&path, "/");
    for (size_t i = 0; valid && path && i < SEGMENTS_MAX; i++)
        valid = percent_decode(segments[i] = strsep(&path, "/"));
    /* Older clients put /api in front. */
    char *const *rest = segments + (segments[0] && text_equal(segments[0], "api"));

    bool path_exists = false;
    for (const struct route *route = routes; valid && route < routes + ARRAY_LEN(routes); route++) {
        if (!matches(route->pattern, rest, ret_params))
            continue;
        if (route->method == method)
            return route;
        path_exists = true;
    }
    error_set(err, path_exists ? 405 : 404, "no_such_route",
              "this release of Sandlot has no route %s %s", llhttp_method_name(method), shown);
    return NULL;
}
