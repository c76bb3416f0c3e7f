#include "store/migrations.h"

#include "base/scope.h"

/* No column is ever NULL: what is absent is '' or 0. Times are epoch milliseconds. */
#define KEY " TEXT PRIMARY KEY"
#define TEXT " TEXT NOT NULL DEFAULT ''"
#define INT " BIGINT NOT NULL DEFAULT 0"

/* clang-format off */
static const char version_1[] =
    "CREATE TABLE teams (id" KEY ", name" TEXT " UNIQUE, created_at" INT ");"

    "CREATE TABLE projects (id" KEY ", team_id" TEXT ", name" TEXT " UNIQUE, default_image" TEXT ","
    "  default_region" TEXT ", default_policy" TEXT ", max_sandboxes" INT ", max_vcpus" INT ","
    "  max_storage" INT ", max_requests" INT ", webhook_url" TEXT ", sealed_webhook" TEXT ","
    "  created_at" INT ");"

    "CREATE TABLE tokens (id" KEY ", digest" TEXT " UNIQUE, name" TEXT ", kind" TEXT ", scope" TEXT ","
    "  team_id" TEXT ", project_id" TEXT ", file" TEXT ", created_at" INT ", expires_at" INT ","
    "  revoked_at" INT ");"

    "CREATE TABLE deliveries (id" KEY ", project_id" TEXT ", body" TEXT ", attempts" INT ","
    "  due_at" INT ");"

    "CREATE TABLE usage (session_id" KEY ", project_id" TEXT ", sandbox_name" TEXT ", tags" TEXT ","
    "  started_at" INT ", creations" INT ", sessions" INT ", duration_ms" INT ", cpu_ms" INT ","
    "  memory_mb_ms" INT ");"
    "CREATE INDEX usage_by_time ON usage (project_id, started_at);"

    "CREATE TABLE images (digest" KEY ", name" TEXT ", config" TEXT ", created_at" INT ");"

    "CREATE TABLE sandboxes (id" KEY ", project_id" TEXT ", name" TEXT ", status" TEXT ","
    "  persistent" INT ", vcpus" INT ", timeout" INT ", disk_bytes" INT ", image_name" TEXT ","
    "  image_digest" TEXT ", region" TEXT ", cwd" TEXT ", sealed_env" TEXT ", network_policy" TEXT ","
    "  session_id" TEXT ", snapshot_id" TEXT ", expires_at" INT ", total_cpu_ms" INT ","
    "  total_duration_ms" INT ", created_at" INT ", updated_at" INT ", status_updated_at" INT ","
    "  tags" TEXT ", lead_time" INT ");"
    "CREATE UNIQUE INDEX sandboxes_by_name ON sandboxes (project_id, name);"
    "CREATE INDEX sandboxes_by_age ON sandboxes (project_id, created_at, id);"
    "CREATE INDEX sandboxes_by_status ON sandboxes (project_id, status, created_at, id);"
    "CREATE INDEX sandboxes_by_change ON sandboxes (project_id, status_updated_at, id);"
    "CREATE INDEX sandboxes_by_snapshot ON sandboxes (project_id, snapshot_id, id);"

    /* A copy of each sandbox's tags, with what its lists are ordered by. */
    "CREATE TABLE tags (tag_sandbox_id" TEXT ", tag_project_id" TEXT ", tag_pair" TEXT ","
    "  tag_name" TEXT ", tag_created_at" INT ", PRIMARY KEY (tag_sandbox_id, tag_pair));"
    "CREATE INDEX tags_by_age ON tags (tag_project_id, tag_pair, tag_created_at, tag_sandbox_id);"
    "CREATE INDEX tags_by_name ON tags (tag_project_id, tag_pair, tag_name, tag_sandbox_id);"

    "CREATE TABLE sessions (id" KEY ", sandbox_id" TEXT ", project_id" TEXT ", sandbox_name" TEXT ","
    "  status" TEXT ", engine" TEXT ", vcpus" INT ", timeout" INT ", region" TEXT ", cwd" TEXT ","
    "  network_policy" TEXT ", snapshot_id" TEXT ", base_layer_id" TEXT ", overlay_options" TEXT ","
    "  stop_reason" TEXT ", fault" TEXT ", cpu_ms" INT ", created_at" INT ", started_at" INT ","
    "  requested_stop_at" INT ", stopped_at" INT ", updated_at" INT ", is_first" INT ","
    "  lead_time" INT ", notified_of" INT ", output_bytes" INT ");"
    "CREATE INDEX sessions_by_sandbox ON sessions (sandbox_id, created_at, id);"
    "CREATE INDEX sessions_with_output ON sessions (project_id, sandbox_id, output_bytes);"
    "CREATE INDEX sessions_by_age ON sessions (project_id, created_at, id);"
    "CREATE INDEX sessions_unfinished ON sessions (project_id, stopped_at) WHERE stopped_at = 0;"

    "CREATE TABLE layers (id" KEY ", parent_id" TEXT ", project_id" TEXT ", sandbox_id" TEXT ","
    "  size_bytes" INT ");"
    "CREATE INDEX layers_by_project ON layers (project_id, sandbox_id, size_bytes);"
    "CREATE INDEX layers_by_parent ON layers (parent_id);"

    /* All that ended sessions left on the host's disk. */
    "CREATE VIEW stored AS SELECT project_id, sandbox_id, size_bytes FROM layers"
    "  UNION ALL SELECT project_id, sandbox_id, output_bytes FROM sessions;"

    "CREATE TABLE snapshots (id" KEY ", project_id" TEXT ", sandbox_id" TEXT ", session_id" TEXT ","
    "  parent_id" TEXT ", layer_id" TEXT ", image_digest" TEXT ", overlay_options" TEXT ","
    "  region" TEXT ", disk_bytes" INT ", size_bytes" INT ", created_at" INT ");"
    "CREATE INDEX snapshots_by_sandbox ON snapshots (sandbox_id, created_at);"
    "CREATE INDEX snapshots_by_session ON snapshots (session_id);"
    "CREATE INDEX snapshots_by_layer ON snapshots (layer_id);";

#define ADD(table, column) "ALTER TABLE " table " ADD COLUMN " column ";"

static const char version_2[] =
    ADD("projects", "sealed_policy" TEXT)
    ADD("sandboxes", "sealed_policy" TEXT)
    ADD("sandboxes", "sealed_authority" TEXT)
    ADD("sandboxes", "secrets" TEXT)
    ADD("sandboxes", "network_name" TEXT)
    ADD("sandboxes", "ports" TEXT)
    ADD("sandboxes", "awaits_source" INT)
    ADD("sandboxes", "total_ingress_bytes" INT)
    ADD("sandboxes", "total_egress_bytes" INT)
    ADD("sessions", "networked" INT)
    ADD("sessions", "ingress_bytes" INT)
    ADD("sessions", "egress_bytes" INT)
    ADD("usage", "ingress_bytes" INT)
    ADD("usage", "egress_bytes" INT)
    "CREATE INDEX sandboxes_awaiting ON sandboxes (awaits_source) WHERE awaits_source = 1;"

    /* A copy of each sandbox's ports, to find them by their subdomains. */
    "CREATE TABLE ports (subdomain" KEY ", sandbox_id" TEXT ", port" INT ");"
    "CREATE INDEX ports_by_sandbox ON ports (sandbox_id);"

    "CREATE TABLE secrets (id" KEY ", project_id" TEXT ", name" TEXT ", sealed_value" TEXT ","
    "  domains" TEXT ", header" TEXT ", prefix" TEXT ", created_at" INT ", updated_at" INT ");"
    "CREATE UNIQUE INDEX secrets_by_name ON secrets (project_id, name);"

    "CREATE TABLE networks (name" KEY ", source_address" TEXT ", interface" TEXT ", ranges" TEXT ","
    "  created_at" INT ", updated_at" INT ");"
    "CREATE TABLE network_grants (network_name" TEXT ", project_id" TEXT ","
    "  PRIMARY KEY (network_name, project_id));"

    "CREATE TABLE signing_keys (id" KEY ", sealed_key" TEXT ", public_key" TEXT ","
    "  created_at" INT ");";

/* The defaults say "never": nothing that is already stored begins to expire. */
static const char version_3[] =
    ADD("layers", "file" TEXT)
    ADD("layers", "file_bytes" INT)
    ADD("layers", "mtime_ns" INT)
    ADD("layers", "checksum" TEXT)
    ADD("layers", "damage" TEXT)
    ADD("layers", "is_clean" INT)
    ADD("layers", "disk_bytes" INT)
    ADD("layers", "drive_id" TEXT)
    "UPDATE layers SET file = id, disk_bytes ="
    "  COALESCE((SELECT MAX(disk_bytes) FROM snapshots WHERE layer_id = layers.id), 0);"

    ADD("sessions", "pending_layer_id" TEXT)
    ADD("sessions", "last_snapshot_id" TEXT)
    ADD("sessions", "wants_snapshot" INT)
    ADD("sessions", "snapshot_expiration" INT)
    ADD("sessions", "snapshotted_at" INT)
    ADD("sessions", "is_rolled_back" INT)
    ADD("sessions", "runtime" TEXT)
    ADD("sessions", "logs_expire" INT)
    ADD("sessions", "logs_gone" INT)

    ADD("sandboxes", "mounts" TEXT)
    ADD("sandboxes", "runtime" TEXT)
    ADD("sandboxes", "image_reference" TEXT)
    ADD("sandboxes", "failover_regions" TEXT)
    ADD("sandboxes", "snapshot_expiration" INT)
    ADD("sandboxes", "keep_count" INT)
    ADD("sandboxes", "keep_expiration" INT)
    ADD("sandboxes", "spares_evicted" INT)
    ADD("sandboxes", "snapshot_gone" INT)
    ADD("sandboxes", "is_perishable" INT)

    ADD("snapshots", "status" TEXT)
    ADD("snapshots", "method" TEXT)
    ADD("snapshots", "sandbox_name" TEXT)
    ADD("snapshots", "image_name" TEXT)
    ADD("snapshots", "image_reference" TEXT)
    ADD("snapshots", "runtime" TEXT)
    ADD("snapshots", "cwd" TEXT)
    ADD("snapshots", "failover_regions" TEXT)
    ADD("snapshots", "expiration" INT)
    ADD("snapshots", "own_expiration" INT)
    ADD("snapshots", "is_evicted" INT)
    ADD("snapshots", "is_orphan" INT)
    ADD("snapshots", "expires_at" INT)
    ADD("snapshots", "last_used_at" INT)
    ADD("snapshots", "updated_at" INT)
    "UPDATE snapshots SET status = 'created', method = 'automatic', last_used_at = created_at,"
    "  updated_at = created_at;"
    "UPDATE snapshots SET sandbox_name = s.name, image_name = s.image_name, cwd = s.cwd"
    "  FROM sandboxes s WHERE s.id = snapshots.sandbox_id;"

    ADD("images", "size_bytes" INT)

    "CREATE TABLE image_names (id" KEY ", project_id" TEXT ", reference" TEXT ", digest" TEXT ","
    "  source_digest" TEXT ", source" TEXT ", by_operator" INT ", created_at" INT ");"

    "CREATE TABLE drives (id" KEY ", project_id" TEXT ", name" TEXT ", region" TEXT ","
    "  max_bytes" INT ", layer_id" TEXT ", parent_id" TEXT ", root_id" TEXT ", created_at" INT ","
    "  updated_at" INT ");"

    "CREATE TABLE attachments (id" KEY ", session_id" TEXT ", drive_id" TEXT ","
    "  sandbox_name" TEXT ", is_writer" INT ", base_layer_id" TEXT ", pending_layer_id" TEXT ");"

    "CREATE INDEX layers_by_file ON layers (file);"
    "CREATE INDEX sessions_by_base ON sessions (base_layer_id) WHERE stopped_at = 0;"
    "CREATE INDEX sessions_by_pending ON sessions (pending_layer_id) WHERE stopped_at = 0;"
    "CREATE INDEX sessions_with_logs ON sessions (stopped_at)"
    "  WHERE logs_expire = 1 AND logs_gone = 0;"

    "CREATE INDEX sandboxes_by_image ON sandboxes (image_digest, project_id);"
    "CREATE INDEX sandboxes_stranded ON sandboxes (updated_at)"
    "  WHERE is_perishable = 1 AND expires_at = 0 AND (snapshot_id = '' OR snapshot_gone = 1);"

    "CREATE INDEX snapshots_by_age ON snapshots (project_id, created_at, id);"
    "CREATE INDEX snapshots_by_name ON snapshots (project_id, sandbox_name, created_at, id);"
    "CREATE INDEX snapshots_by_parent ON snapshots (parent_id, created_at, id);"
    "CREATE INDEX snapshots_by_image ON snapshots (image_digest, project_id)"
    "  WHERE status = 'created';"
    "CREATE INDEX snapshots_kept ON snapshots (sandbox_id, is_evicted, created_at, id)"
    "  WHERE status = 'created';"
    "CREATE INDEX snapshots_expiring ON snapshots (expires_at)"
    "  WHERE status = 'created' AND expires_at > 0;"
    "CREATE INDEX snapshots_deleted ON snapshots (updated_at) WHERE status = 'deleted';"

    "CREATE UNIQUE INDEX image_names_by_reference ON image_names (project_id, reference);"
    "CREATE INDEX image_names_by_digest ON image_names (digest);"

    "CREATE UNIQUE INDEX drives_by_name ON drives (project_id, name);"
    "CREATE INDEX drives_by_age ON drives (project_id, created_at, id);"
    "CREATE INDEX drives_by_change ON drives (project_id, updated_at, id);"
    "CREATE INDEX drives_by_layer ON drives (layer_id);"

    "CREATE UNIQUE INDEX attachments_writing ON attachments (drive_id) WHERE is_writer = 1;"
    "CREATE INDEX attachments_by_drive ON attachments (drive_id);"
    "CREATE INDEX attachments_by_session ON attachments (session_id);"
    "CREATE INDEX attachments_by_base ON attachments (base_layer_id);";

/* An image that came with a snapshot's import has no name, so all such are taken for one. */
static const char version_4[] =
    ADD("projects", "isolation" TEXT)
    ADD("sandboxes", "isolation" TEXT)
    ADD("layers", "by_container" INT)
    ADD("images", "is_imported" INT)
    "UPDATE sandboxes SET isolation = 'microvm';"
    "UPDATE images SET is_imported = 1"
    "  WHERE name = '' AND digest NOT IN (SELECT digest FROM image_names);";

/* For clusters. On one machine every node_id is '', and the new tables stay empty. */
static const char version_5[] =
    ADD("sessions", "node_id" TEXT)
    ADD("sessions", "object" TEXT)
    ADD("attachments", "node_id" TEXT)
    ADD("attachments", "stranded_of" TEXT)
    ADD("attachments", "by_container" INT)
    ADD("layers", "node_id" TEXT)
    ADD("layers", "object" TEXT)
    ADD("images", "node_id" TEXT)
    ADD("images", "object" TEXT)
    ADD("snapshots", "safe_at" INT)
    ADD("tokens", "node_id" TEXT)
    "CREATE INDEX sessions_on_node ON sessions (node_id) WHERE stopped_at = 0;"
    "CREATE INDEX attachments_by_node ON attachments (node_id);"
    "CREATE INDEX attachments_stranded ON attachments (stranded_of);"
    "CREATE INDEX sessions_by_object ON sessions (object) WHERE object <> '';"
    "CREATE INDEX layers_by_node ON layers (node_id, object);"
    "CREATE INDEX layers_by_object ON layers (object) WHERE object <> '';"

    "CREATE TABLE cluster (id" KEY ", key_check" TEXT ", network_changes" INT ","
    "  created_at" INT ");"

    "CREATE TABLE nodes (id" KEY ", name" TEXT ", region" TEXT ", address" TEXT ", status" TEXT ","
    "  version" TEXT ", host" TEXT ", term" INT ", beat" INT ", lease_ms" INT ", sandboxes" INT ","
    "  memory_bytes" INT ", promised_memory" INT ", memory_room" INT ", disk_room" INT ","
    "  missed_rules" INT ", joined_at" INT ", seen_at" INT ");"

    "CREATE TABLE holds (name" KEY ", node_id" TEXT ", ticket" TEXT ");"

    "CREATE TABLE objects (id" KEY ", node_id" TEXT ", state" TEXT ", size_bytes" INT ","
    "  checksum" TEXT ", created_at" INT ", doomed_at" INT ");"
    "CREATE INDEX objects_by_state ON objects (state, doomed_at);"

    /* Which nodes have a layer's file or an image. Only a hint, for placement. */
    "CREATE TABLE copies (file" TEXT ", node_id" TEXT ", PRIMARY KEY (file, node_id));"
    "CREATE INDEX copies_by_node ON copies (node_id);"

    "CREATE TABLE audit (id" KEY ", node_id" TEXT ", project_id" TEXT ", logged_at" INT ","
    "  place" INT ", line" TEXT ");"
    "CREATE INDEX audit_by_place ON audit (place);"
    "CREATE INDEX audit_by_project ON audit (project_id, place);"

    /* Short-lived things that one machine keeps in memory, and a cluster must share. */
    "CREATE TABLE notes (id" KEY ", kind" TEXT ", node_id" TEXT ", body" TEXT ", expires_at" INT ");"
    "CREATE INDEX notes_by_kind ON notes (kind, expires_at);";
/* clang-format on */

const char *const migrations[] = {version_1, version_2, version_3, version_4, version_5};
const size_t migration_count = ARRAY_LEN(migrations);
