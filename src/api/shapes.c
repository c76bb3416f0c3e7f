#include "api/shapes.h"

#include "capacity/usage.h"
#include "core/isolation.h"
#include "core/keepers.h"
#include "sandbox/ports.h"
#include "sandbox/remote.h"
#include "storage/snapshots.h"

/* Terminals use no port of the guest, but the official CLI insists on one. */
#define INTERACTIVE_PORT 26661
/* A running session is shown without its traffic if its keeper takes longer. */
#define COUNTERS_MS 1000

static void put_text_if(json_t *object, const char *key, const char *text)
{
    if (*text)
        json_put_text(object, key, text);
}

static void put_int_if(json_t *object, const char *key, int64_t value)
{
    if (value != 0)
        json_put_int(object, key, value);
}

static void put_json_if(json_t *object, const char *key, const char *text)
{
    if (*text)
        json_object_set_new(object, key, row_json(text));
}

static void put_resources(json_t *object, int64_t vcpus, int64_t timeout)
{
    json_put_int(object, "vcpus", vcpus);
    json_put_int(object, "memory", vcpus * MEMORY_MB_PER_VCPU);
    json_put_int(object, "timeout", timeout);
}

static void put_expiration_if(json_t *object, const char *key, int64_t expiration)
{
    if (expiration != EXPIRATION_UNSET)
        json_put_int(object, key, expiration);
}

static void put_retention(json_t *shape, const struct sandbox *sandbox)
{
    put_expiration_if(shape, "snapshotExpiration", sandbox->snapshot_expiration);
    if (!sandbox->keep_count)
        return;
    json_t *keep = JSON("{si sb}", "count", (int)sandbox->keep_count, "deleteEvicted",
                        !sandbox->spares_evicted);
    put_expiration_if(keep, "expiration", sandbox->keep_expiration);
    json_object_set_new(shape, "keepLastSnapshots", keep);
}

json_t *shape_sandbox(const struct sandbox *sandbox)
{
    json_t *shape =
        JSON("{ss sb ss ss ss ss so}", "name", sandbox->name, "persistent",
             (int)sandbox->persistent, "status", sandbox->status, "currentSessionId",
             sandbox->session_id, "region", sandbox->region, "cwd", sandbox->cwd, "image",
             *sandbox->image_reference
                 ? json_string(sandbox->image_reference)
                 : json_sprintf("%s@sha256:%s", sandbox->image_name, sandbox->image_digest));
    json_put_text(shape, "isolation", sandbox->isolation);
    put_text_if(shape, "runtime", sandbox->runtime);
    put_json_if(shape, "failoverRegions", sandbox->failover_regions);
    put_json_if(shape, "mounts", sandbox->mounts);
    put_retention(shape, sandbox);
    put_resources(shape, sandbox->vcpus, sandbox->timeout);
    put_json_if(shape, "networkPolicy", sandbox->network_policy);
    put_text_if(shape, "networkId", sandbox->network_name);
    put_json_if(shape, "secrets", sandbox->secrets);
    put_json_if(shape, "tags", sandbox->tags);
    json_put_int(shape, "expiryNotificationLeadTime", sandbox->lead_time);
    put_text_if(shape, "currentSnapshotId", sandbox->snapshot_id);
    put_int_if(shape, "expiresAt", sandbox->expires_at);
    json_put_int(shape, "totalActiveCpuDurationMs", sandbox->total_cpu_ms);
    json_put_int(shape, "totalDurationMs", sandbox->total_duration_ms);
    json_put_int(shape, "totalIngressBytes", sandbox->total_ingress_bytes);
    json_put_int(shape, "totalEgressBytes", sandbox->total_egress_bytes);
    json_put_int(shape, "createdAt", sandbox->created_at);
    json_put_int(shape, "updatedAt", sandbox->updated_at);
    json_put_int(shape, "statusUpdatedAt", sandbox->status_updated_at);
    return shape;
}

static void put_transfer(json_t *session, json_int_t ingress, json_int_t egress)
{
    json_object_set_new(session, "networkTransfer",
                        JSON("{sI sI}", "ingress", ingress, "egress", egress));
}

static json_t *shape_stored_session(const struct session *session)
{
    json_t *shape =
        JSON("{ss ss ss ss ss ss ss}", "id", session->id, "projectId", session->project_id,
             "sourceSandboxName", session->sandbox_name, "status", session->status, "region",
             session->region, "cwd", session->cwd, "engine", session->engine);
    json_put_text(shape, "isolation", isolation_name(isolation_of_engine(session->engine)));
    put_resources(shape, session->vcpus, session->timeout);
    put_json_if(shape, "networkPolicy", session->network_policy);
    put_text_if(shape, "node", session->node_id);
    put_text_if(shape, "sourceSnapshotId", session->snapshot_id);
    put_int_if(shape, "snapshottedAt", session->snapshotted_at);
    put_text_if(shape, "runtime", session->runtime);
    json_put_int(shape, "interactivePort", INTERACTIVE_PORT);
    json_put_int(shape, "requestedAt", session->created_at);
    json_put_int(shape, "createdAt", session->created_at);
    json_put_int(shape, "startedAt", session->started_at);
    json_put_int(shape, "updatedAt", session->updated_at);
    put_int_if(shape, "requestedStopAt", session->requested_stop_at);
    if (session->stopped_at) {
        json_put_int(shape, "stoppedAt", session->stopped_at);
        json_put_int(shape, "duration", MAX(0, session->stopped_at - session->started_at));
        json_put_int(shape, "activeCpuDurationMs", session->cpu_ms);
        json_put_int(shape, "memoryMbMs", usage_memory_mb_ms(session));
        put_transfer(shape, session->ingress_bytes, session->egress_bytes);
        json_put_text(shape, "stopReason", session->stop_reason);
        put_text_if(shape, "stopDetail", session->fault);
    }
    return shape;
}

json_t *shape_session(const struct core *core, const struct session *session)
{
    json_t *shape = shape_stored_session(session);
    auto_json *status =
        session->stopped_at ? NULL : session_status(core, session, deadline_in(COUNTERS_MS));
    if (status)
        put_transfer(shape, json_int_at(status, "ingressBytes"),
                     json_int_at(status, "egressBytes"));
    return shape;
}

json_t *shape_snapshot(const struct core *core, const struct snapshot *snapshot)
{
    json_t *shape =
        JSON("{ss ss ss ss}", "id", snapshot->id, "sourceSessionId", snapshot->session_id, "region",
             snapshot->region, "status", snapshot->status);
    json_object_set_new(shape, "regions", snapshot_regions(snapshot));
    put_text_if(shape, "sourceSandboxName", snapshot->sandbox_name);
    put_text_if(shape, "creationMethod", snapshot->method);
    put_int_if(shape, "expiresAt", snapshot->expires_at);
    json_put_int(shape, "lastUsedAt", snapshot->last_used_at);
    put_text_if(shape, "parentId", snapshot->parent_id);
    if (in_cluster(core)) {
        json_object_set_new(shape, "safe", json_boolean(snapshot->safe_at));
        put_int_if(shape, "safeAt", snapshot->safe_at);
    }
    json_put_int(shape, "sizeBytes", snapshot->size_bytes);
    json_put_int(shape, "createdAt", snapshot->created_at);
    json_put_int(shape, "updatedAt", snapshot->updated_at);
    return shape;
}

json_t *shape_command(const struct record_reader *record)
{
    const struct record_status *status = &record->status;
    json_t *shape = must(json_copy(record->description));
    json_object_set_new(shape, "exitCode",
                        status->exited ? json_integer(status->exit_code) : json_null());
    if (status->exited)
        json_put_int(shape, "durationMs", status->duration_ms);
    if (status->truncated)
        json_object_set_new(shape, "outputTruncated", json_true());
    return shape;
}

json_t *shape_view(const struct core *core, const struct sandbox_view *view)
{
    json_t *session =
        view->is_fresh ? shape_stored_session(&view->session) : shape_session(core, &view->session);
    if (view->is_fresh)
        put_transfer(session, 0, 0);
    return JSON("{so so so sb}", "sandbox", shape_sandbox(&view->sandbox), "session", session,
                "routes", ports_routes(core, &view->sandbox), "resumed", view->resumed);
}

json_t *shape_team(const struct team *team)
{
    return JSON("{ss ss sI}", "id", team->id, "name", team->name, "createdAt",
                (json_int_t)team->created_at);
}

json_t *shape_project(const struct project *project, const char *team_name)
{
    json_t *shape = JSON("{ss ss ss ss}", "id", project->id, "name", project->name, "team",
                         team_name, "teamId", project->team_id);
    put_text_if(shape, "isolation", project->isolation);
    put_text_if(shape, "defaultImage", project->default_image);
    put_text_if(shape, "defaultRegion", project->default_region);
    put_json_if(shape, "defaultNetworkPolicy", project->default_policy);
    put_int_if(shape, "maxSandboxes", project->max_sandboxes);
    put_int_if(shape, "maxVcpus", project->max_vcpus);
    put_int_if(shape, "maxStorageBytes", project->max_storage);
    put_int_if(shape, "maxRequestsPerMinute", project->max_requests);
    put_text_if(shape, "webhookUrl", project->webhook_url);
    json_put_int(shape, "createdAt", project->created_at);
    return shape;
}

json_t *shape_token(const struct token *token, const char *project_name)
{
    json_t *shape = JSON("{ss ss ss ss ss}", "id", token->id, "name", token->name, "kind",
                         token->kind, "scope", token->scope, "project", project_name);
    json_put_int(shape, "createdAt", token->created_at);
    put_int_if(shape, "expiresAt", token->expires_at);
    put_int_if(shape, "revokedAt", token->revoked_at);
    return shape;
}

json_t *shape_secret(const struct secret *secret)
{
    json_t *shape =
        JSON("{ss so ss ss}", "name", secret->name, "domains", row_json(secret->domains), "header",
             secret->header, "prefix", secret->prefix);
    json_put_int(shape, "createdAt", secret->created_at);
    json_put_int(shape, "updatedAt", secret->updated_at);
    return shape;
}

json_t *shape_network(const struct network *network, json_t *projects)
{
    json_t *shape = JSON("{ss s[] so}", "name", network->name, "ranges", "projects", projects);
    put_json_if(shape, "ranges", network->ranges);
    put_text_if(shape, "sourceAddress", network->source_address);
    put_text_if(shape, "interface", network->interface);
    json_put_int(shape, "createdAt", network->created_at);
    json_put_int(shape, "updatedAt", network->updated_at);
    return shape;
}
