#include "store/migrations.h"

#include "base/scope.h"

/* No column is ever NULL: what is absent is '' or 0. Times are epoch milliseconds. */
#define KEY " TEXT PRIMARY KEY"
#define TEXT " TEXT NOT NULL DEFAULT ''"
#define INT " BIGINT NOT NULL DEFAULT 0"

/* clang-format off */
static const char version_1[] =
    "CREATE TABLE projects (id" KEY ", team_id" TEXT ", name" TEXT ", created_at" INT ");"

    "CREATE TABLE tokens (digest" KEY ", id" TEXT ", project_id" TEXT ", created_at" INT ","
    "  expires_at" INT ");"

    "CREATE TABLE images (digest" KEY ", name" TEXT ", config" TEXT ", created_at" INT ");"

    "CREATE TABLE sandboxes (id" KEY ", project_id" TEXT ", name" TEXT ", status" TEXT ","
    "  persistent" INT ", vcpus" INT ", timeout" INT ", disk_bytes" INT ", image_name" TEXT ","
    "  image_digest" TEXT ", region" TEXT ", cwd" TEXT ", sealed_env" TEXT ", network_policy" TEXT ","
    "  session_id" TEXT ", snapshot_id" TEXT ", expires_at" INT ", total_cpu_ms" INT ","
    "  total_duration_ms" INT ", created_at" INT ", updated_at" INT ", status_updated_at" INT ");"
    "CREATE UNIQUE INDEX sandboxes_by_name ON sandboxes (project_id, name);"
    "CREATE INDEX sandboxes_by_age ON sandboxes (project_id, created_at, id);"
    "CREATE INDEX sandboxes_by_status ON sandboxes (project_id, status, created_at, id);"

    "CREATE TABLE sessions (id" KEY ", sandbox_id" TEXT ", project_id" TEXT ", sandbox_name" TEXT ","
    "  status" TEXT ", engine" TEXT ", vcpus" INT ", timeout" INT ", region" TEXT ", cwd" TEXT ","
    "  network_policy" TEXT ", snapshot_id" TEXT ", base_layer_id" TEXT ", overlay_options" TEXT ","
    "  stop_reason" TEXT ", fault" TEXT ", cpu_ms" INT ", created_at" INT ", started_at" INT ","
    "  requested_stop_at" INT ", stopped_at" INT ", updated_at" INT ");"
    "CREATE INDEX sessions_by_sandbox ON sessions (sandbox_id, created_at, id);"
    "CREATE INDEX sessions_unfinished ON sessions (base_layer_id) WHERE stopped_at = 0;"

    "CREATE TABLE layers (id" KEY ", parent_id" TEXT ", size_bytes" INT ");"
    "CREATE INDEX layers_by_parent ON layers (parent_id);"

    "CREATE TABLE snapshots (id" KEY ", project_id" TEXT ", sandbox_id" TEXT ", session_id" TEXT ","
    "  parent_id" TEXT ", layer_id" TEXT ", image_digest" TEXT ", overlay_options" TEXT ","
    "  region" TEXT ", disk_bytes" INT ", size_bytes" INT ", created_at" INT ");"
    "CREATE INDEX snapshots_by_sandbox ON snapshots (sandbox_id, created_at);"
    "CREATE INDEX snapshots_by_session ON snapshots (session_id);"
    "CREATE INDEX snapshots_by_layer ON snapshots (layer_id);";
/* clang-format on */

const char *const migrations[] = {version_1};
const size_t migration_count = ARRAY_LEN(migrations);
