#include "store/rows.h"

/* A column has its member's name, and the member's type says how it is stored. */
#define MEMBER(name) (((ROW *)0)->name)
/* clang-format off */
#define TYPE_OF(address) \
    _Generic(address, int64_t *: DB_NUMBER, char **: DB_LONG_TEXT, default: DB_SHORT_TEXT)
#define COLUMN(name) {#name, TYPE_OF(&MEMBER(name)), offsetof(ROW, name), sizeof MEMBER(name)}
/* clang-format on */
#define TABLE(variable, name, ...)                                                                 \
    static const struct db_column variable##_columns[] = {__VA_ARGS__};                            \
    const struct db_table variable = {name, sizeof(ROW), variable##_columns,                       \
                                      ARRAY_LEN(variable##_columns)}

#define ROW struct team
TABLE(team_table, "teams", COLUMN(id), COLUMN(name), COLUMN(created_at));
#undef ROW

#define ROW struct project
TABLE(project_table, "projects", COLUMN(id), COLUMN(team_id), COLUMN(name), COLUMN(default_image),
      COLUMN(default_region), COLUMN(default_policy), COLUMN(max_sandboxes), COLUMN(max_vcpus),
      COLUMN(max_storage), COLUMN(max_requests), COLUMN(webhook_url), COLUMN(sealed_webhook),
      COLUMN(sealed_policy), COLUMN(isolation), COLUMN(created_at));
#undef ROW

#define ROW struct token
TABLE(token_table, "tokens", COLUMN(id), COLUMN(digest), COLUMN(name), COLUMN(kind), COLUMN(scope),
      COLUMN(team_id), COLUMN(project_id), COLUMN(file), COLUMN(created_at), COLUMN(expires_at),
      COLUMN(revoked_at), COLUMN(node_id));
#undef ROW

#define ROW struct delivery
TABLE(delivery_table, "deliveries", COLUMN(id), COLUMN(project_id), COLUMN(body), COLUMN(attempts),
      COLUMN(due_at));
#undef ROW

#define ROW struct usage
TABLE(usage_table, "usage", COLUMN(session_id), COLUMN(project_id), COLUMN(sandbox_name),
      COLUMN(tags), COLUMN(started_at), COLUMN(creations), COLUMN(sessions), COLUMN(duration_ms),
      COLUMN(cpu_ms), COLUMN(memory_mb_ms), COLUMN(ingress_bytes), COLUMN(egress_bytes));
#undef ROW

#define ROW struct image
TABLE(image_table, "images", COLUMN(digest), COLUMN(name), COLUMN(config), COLUMN(size_bytes),
      COLUMN(is_imported), COLUMN(created_at), COLUMN(node_id), COLUMN(object));
#undef ROW

#define ROW struct image_name
TABLE(image_name_table, "image_names", COLUMN(id), COLUMN(project_id), COLUMN(reference),
      COLUMN(digest), COLUMN(source_digest), COLUMN(source), COLUMN(by_operator),
      COLUMN(created_at));
#undef ROW

#define ROW struct sandbox
TABLE(sandbox_table, "sandboxes", COLUMN(id), COLUMN(project_id), COLUMN(name), COLUMN(status),
      COLUMN(persistent), COLUMN(vcpus), COLUMN(timeout), COLUMN(disk_bytes), COLUMN(image_name),
      COLUMN(image_digest), COLUMN(region), COLUMN(cwd), COLUMN(sealed_env), COLUMN(network_policy),
      COLUMN(session_id), COLUMN(snapshot_id), COLUMN(expires_at), COLUMN(total_cpu_ms),
      COLUMN(total_duration_ms), COLUMN(created_at), COLUMN(updated_at), COLUMN(status_updated_at),
      COLUMN(tags), COLUMN(lead_time), COLUMN(sealed_policy), COLUMN(sealed_authority),
      COLUMN(secrets), COLUMN(network_name), COLUMN(ports), COLUMN(awaits_source),
      COLUMN(total_ingress_bytes), COLUMN(total_egress_bytes), COLUMN(mounts), COLUMN(runtime),
      COLUMN(image_reference), COLUMN(failover_regions), COLUMN(snapshot_expiration),
      COLUMN(keep_count), COLUMN(keep_expiration), COLUMN(spares_evicted), COLUMN(snapshot_gone),
      COLUMN(is_perishable), COLUMN(isolation));
#undef ROW

#define ROW struct session
TABLE(session_table, "sessions", COLUMN(id), COLUMN(sandbox_id), COLUMN(project_id),
      COLUMN(sandbox_name), COLUMN(status), COLUMN(engine), COLUMN(vcpus), COLUMN(timeout),
      COLUMN(region), COLUMN(cwd), COLUMN(network_policy), COLUMN(snapshot_id),
      COLUMN(base_layer_id), COLUMN(overlay_options), COLUMN(stop_reason), COLUMN(fault),
      COLUMN(cpu_ms), COLUMN(created_at), COLUMN(started_at), COLUMN(requested_stop_at),
      COLUMN(stopped_at), COLUMN(output_bytes), COLUMN(is_first), COLUMN(lead_time),
      COLUMN(notified_of), COLUMN(updated_at), COLUMN(networked), COLUMN(pending_layer_id),
      COLUMN(last_snapshot_id), COLUMN(wants_snapshot), COLUMN(snapshot_expiration),
      COLUMN(snapshotted_at), COLUMN(is_rolled_back), COLUMN(runtime), COLUMN(logs_expire),
      COLUMN(logs_gone), COLUMN(ingress_bytes), COLUMN(egress_bytes), COLUMN(node_id),
      COLUMN(object));
#undef ROW

#define ROW struct layer
TABLE(layer_table, "layers", COLUMN(id), COLUMN(parent_id), COLUMN(project_id), COLUMN(sandbox_id),
      COLUMN(drive_id), COLUMN(file), COLUMN(size_bytes), COLUMN(file_bytes), COLUMN(mtime_ns),
      COLUMN(checksum), COLUMN(damage), COLUMN(is_clean), COLUMN(disk_bytes), COLUMN(by_container),
      COLUMN(node_id), COLUMN(object));
#undef ROW

#define ROW struct snapshot
TABLE(snapshot_table, "snapshots", COLUMN(id), COLUMN(project_id), COLUMN(sandbox_id),
      COLUMN(sandbox_name), COLUMN(session_id), COLUMN(parent_id), COLUMN(status), COLUMN(method),
      COLUMN(layer_id), COLUMN(image_name), COLUMN(image_reference), COLUMN(image_digest),
      COLUMN(runtime), COLUMN(cwd), COLUMN(overlay_options), COLUMN(region),
      COLUMN(failover_regions), COLUMN(disk_bytes), COLUMN(size_bytes), COLUMN(expiration),
      COLUMN(own_expiration), COLUMN(is_evicted), COLUMN(is_orphan), COLUMN(expires_at),
      COLUMN(created_at), COLUMN(updated_at), COLUMN(last_used_at), COLUMN(safe_at));
#undef ROW

#define ROW struct drive
TABLE(drive_table, "drives", COLUMN(id), COLUMN(project_id), COLUMN(name), COLUMN(region),
      COLUMN(max_bytes), COLUMN(layer_id), COLUMN(parent_id), COLUMN(root_id), COLUMN(created_at),
      COLUMN(updated_at));
#undef ROW

#define ROW struct attachment
TABLE(attachment_table, "attachments", COLUMN(id), COLUMN(session_id), COLUMN(drive_id),
      COLUMN(sandbox_name), COLUMN(is_writer), COLUMN(stranded_of), COLUMN(by_container),
      COLUMN(base_layer_id), COLUMN(pending_layer_id), COLUMN(node_id));
#undef ROW

#define ROW struct secret
TABLE(secret_table, "secrets", COLUMN(id), COLUMN(project_id), COLUMN(name), COLUMN(sealed_value),
      COLUMN(domains), COLUMN(header), COLUMN(prefix), COLUMN(created_at), COLUMN(updated_at));
#undef ROW

#define ROW struct network
TABLE(network_table, "networks", COLUMN(name), COLUMN(source_address), COLUMN(interface),
      COLUMN(ranges), COLUMN(created_at), COLUMN(updated_at));
#undef ROW

#define ROW struct signing_key
TABLE(signing_key_table, "signing_keys", COLUMN(id), COLUMN(sealed_key), COLUMN(public_key),
      COLUMN(created_at));
#undef ROW

#define ROW struct node
TABLE(node_table, "nodes", COLUMN(id), COLUMN(name), COLUMN(region), COLUMN(address),
      COLUMN(status), COLUMN(version), COLUMN(host), COLUMN(term), COLUMN(beat), COLUMN(lease_ms),
      COLUMN(sandboxes), COLUMN(memory_bytes), COLUMN(promised_memory), COLUMN(memory_room),
      COLUMN(disk_room), COLUMN(missed_rules), COLUMN(joined_at), COLUMN(seen_at));
#undef ROW

#define ROW struct object
TABLE(object_table, "objects", COLUMN(id), COLUMN(node_id), COLUMN(state), COLUMN(checksum),
      COLUMN(size_bytes), COLUMN(created_at), COLUMN(doomed_at));
#undef ROW

void project_free(struct project *row)
{
    db_row_free(&project_table, row);
}

void image_free(struct image *row)
{
    db_row_free(&image_table, row);
}

void sandbox_free(struct sandbox *row)
{
    db_row_free(&sandbox_table, row);
}

void session_free(struct session *row)
{
    db_row_free(&session_table, row);
}

void snapshot_free(struct snapshot *row)
{
    db_row_free(&snapshot_table, row);
}

void secret_free(struct secret *row)
{
    db_row_free(&secret_table, row);
}

void network_free(struct network *row)
{
    db_row_free(&network_table, row);
}

void signing_key_free(struct signing_key *row)
{
    db_row_free(&signing_key_table, row);
}

void row_set(char **field, const char *text)
{
    char *copy = must(strdup(text));
    free(*field);
    *field = copy;
}

void row_set_json(char **field, const json_t *value)
{
    auto_buf text = {0};
    if (json_object_size(value) + json_array_size(value) > 0)
        json_append(value, &text);
    row_set(field, buf_text(&text));
}

json_t *row_json(const char *field)
{
    return field && *field ? json_loads(field, 0, NULL) : NULL;
}
