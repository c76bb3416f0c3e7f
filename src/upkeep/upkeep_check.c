#include "upkeep/upkeep.h"

#include "base/text.h"
#include "core/findings.h"
#include "storage/images.h"
#include "storage/layers.h"
#include "storage/layers_check.h"
#include "storage/layers_pins.h"
#include "storage/replica_ledger.h"
#include "storage/replica_mend.h"

#define ABOVE "(SELECT id FROM above)"

/* Each takes the id of what is at fault, and yields the kind and name of what needs it. */
static const char needing_layer[] =
    "WITH RECURSIVE above (id) AS (SELECT $1 UNION"
    "  SELECT layers.id FROM layers JOIN above ON parent_id = above.id)"
    " SELECT 'snapshots', id, '', 0 FROM snapshots WHERE status = 'created' AND layer_id IN " ABOVE
    " UNION SELECT 'sandboxes', b.name, '', 0 FROM sandboxes b JOIN snapshots s"
    "  ON s.id = b.snapshot_id WHERE s.status = 'created' AND s.layer_id IN " ABOVE
    " UNION SELECT 'sandboxes', sandbox_name, '', 0 FROM sessions"
    "  WHERE stopped_at = 0 AND base_layer_id IN " ABOVE
    " UNION SELECT 'drives', name, '', 0 FROM drives WHERE layer_id IN " ABOVE;
static const char needing_image[] =
    "SELECT 'snapshots', id, '', 0 FROM snapshots WHERE status = 'created' AND image_digest = $1"
    " UNION SELECT 'sandboxes', name, '', 0 FROM sandboxes WHERE image_digest = $1";

static const char lost_rows[] =
    "SELECT 'layer', id, '', 0 FROM (SELECT parent_id AS id FROM layers"
    "  UNION SELECT layer_id FROM snapshots WHERE status = 'created'"
    "  UNION SELECT layer_id FROM drives"
    "  UNION SELECT base_layer_id FROM sessions WHERE stopped_at = 0) AS wanted"
    " WHERE id <> '' AND id NOT IN (SELECT id FROM layers)"
    " UNION ALL SELECT 'image', digest, '', 0 FROM (SELECT digest FROM image_names"
    "  UNION SELECT image_digest FROM snapshots WHERE status = 'created'"
    "  UNION SELECT image_digest FROM sandboxes) AS wanted"
    " WHERE digest <> '' AND digest NOT IN (SELECT digest FROM images)";

struct check {
    struct core *core;
    json_t *faults;
    int64_t layers, images;
};

/* `needing` is one of the queries above, or NULL. */
static int add_fault(struct check *check, const char *kind, const char *name, const char *problem,
                     const char *needing, const char *id, struct error *err)
{
    auto_rows users = {0};
    if (needing && findings_list(check->core, needing, DB_ARGS(DB_TEXT(id)), &users, err) < 0)
        return -1;
    json_t *affects = JSON("{s[] s[] s[]}", "snapshots", "sandboxes", "drives");
    for (size_t i = 0; i < users.count; i++) {
        const struct finding *user = db_rows_at(&users, i);
        json_array_append_new(json_object_get(affects, user->kind), json_string(user->name));
    }
    auto_free char *shown_name = must(strdup(name));
    auto_free char *shown_problem = must(strdup(problem));
    text_make_printable(shown_name);
    text_make_printable(shown_problem);
    json_array_append_new(check->faults, JSON("{ss ss ss so}", "kind", kind, "name", shown_name,
                                              "problem", shown_problem, "affects", affects));
    return 0;
}

static int check_database(struct check *check, struct error *err)
{
    static const char query[] = "SELECT '', '', integrity_check, 0 FROM pragma_integrity_check"
                                " WHERE integrity_check <> 'ok'";
    auto_rows found = {0};
    struct error failure;
    if (findings_list(check->core, query, DB_NO_ARGS, &found, &failure) < 0)
        return add_fault(check, "database", "sandlot.db", failure.message, NULL, NULL, err);
    for (size_t i = 0; i < found.count; i++) {
        const struct finding *it = db_rows_at(&found, i);
        if (add_fault(check, "database", "sandlot.db", it->detail, NULL, NULL, err) < 0)
            return -1;
    }
    return 0;
}

static int check_rows(struct check *check, struct error *err)
{
    auto_rows found = {0};
    if (findings_list(check->core, lost_rows, DB_NO_ARGS, &found, err) < 0)
        return -1;
    for (size_t i = 0; i < found.count; i++) {
        const struct finding *it = db_rows_at(&found, i);
        if (add_fault(check, "row", it->name, PATH("the database has no such %s", it->kind),
                      text_equal(it->kind, "layer") ? needing_layer : needing_image, it->name,
                      err) < 0)
            return -1;
    }
    return 0;
}

/*
 * For a file in a cluster: sets `problem`, or leaves it empty. Returns 1 if this node has a copy,
 * or should have. What a present node has yet to upload is for that node to check.
 */
static int check_replica(struct core *core, const struct replica *replica, const char *node_id,
                         struct error *problem, struct error *err)
{
    if (*replica->object) {
        if (replica_mend(core, replica, err) == 0)
            return file_exists(REPLICA_PATH(core, replica));
        *problem = *err;
        return err->status == 409 ? 0 : -1;
    }
    if (text_equal(node_id, core->node_id) || file_exists(REPLICA_PATH(core, replica)))
        return 1;
    int is_there = node_is_there(core, node_id, err);
    if (is_there == 0)
        error_set(problem, 409, "", "it is only on the node %s, which is gone", node_id);
    return MIN(is_there, 0);
}

static int check_layer(struct check *check, const char *id, struct error *err)
{
    auto_pinned_layer pinned = {0};
    int found = layer_pin(check->core, id, &pinned, err);
    if (found <= 0)
        return found;
    struct layer *layer = &pinned.row;
    struct replica replica = replica_of_layer(layer);
    struct error elsewhere = {0};
    int is_here = check_replica(check->core, &replica, layer->node_id, &elsewhere, err);
    if (is_here < 0 || (is_here && layer_check_and_mark(check->core, layer, err) < 0))
        return -1;
    check->layers += is_here || *layer->object;
    const char *problem = *elsewhere.message ? elsewhere.message : layer->damage;
    return *problem ? add_fault(check, "layer", PATH("layers/%s.qcow2", layer->file), problem,
                                needing_layer, id, err)
                    : 0;
}

static int check_image(struct check *check, const char *digest, struct error *err)
{
    auto_image_use image = {0};
    if (image_use_begin(check->core, digest, &image, err) < 0)
        return err->status == 404 ? 0 : -1;
    struct replica replica = replica_of_image(&image.row);
    struct error elsewhere = {0};
    int is_here = check_replica(check->core, &replica, image.row.node_id, &elsewhere, err);
    if (is_here < 0)
        return -1;
    const char *problem = *elsewhere.message ? elsewhere.message : NULL;
    if (is_here && !*replica.object)
        problem = image_file_problem(check->core, digest);
    check->images += is_here || *replica.object;
    return problem ? add_fault(check, "image", PATH("images/%s.sqfs", digest), problem,
                               needing_image, digest, err)
                   : 0;
}

/* What is deleted or merged while this runs is passed over, or checked as it is by then. */
static int check_files(struct check *check, struct error *err)
{
    static const char query[] =
        "SELECT 'layer', id, '', 0 FROM layers UNION ALL SELECT 'image', digest, '', 0 FROM images";
    auto_rows found = {0};
    if (findings_list(check->core, query, DB_NO_ARGS, &found, err) < 0)
        return -1;
    for (size_t i = 0; i < found.count; i++) {
        const struct finding *it = db_rows_at(&found, i);
        if ((text_equal(it->kind, "layer") ? check_layer : check_image)(check, it->name, err) < 0)
            return -1;
    }
    return 0;
}

static int check_strays(struct check *check, struct error *err)
{
    auto_strings strays = {0};
    if (layers_list_strays(check->core, STRAY_IDLE_MS, &strays, err) < 0)
        return -1;
    for (size_t i = 0; i < strays.count; i++)
        if (add_fault(check, "stray", PATH("layers%s", strrchr(strays.items[i], '/')),
                      "nothing refers to it, and gc removes it", NULL, NULL, err) < 0)
            return -1;
    return 0;
}

json_t *upkeep_check(struct core *core, struct error *err)
{
    auto_json *faults = must(json_array());
    struct check check = {core, faults};
    /* PostgreSQL has checks of its own. */
    if (!in_cluster(core) && check_database(&check, err) < 0)
        return NULL;
    /* A broken database may fail any query, and is then the one thing to report. */
    bool is_broken = json_array_size(faults) > 0;
    if ((check_rows(&check, err) < 0 || check_files(&check, err) < 0 ||
         check_strays(&check, err) < 0) &&
        !is_broken)
        return NULL;
    return JSON("{sb s{sI sI} sO}", "ok", json_array_size(faults) == 0, "checked", "layers",
                (json_int_t)check.layers, "images", (json_int_t)check.images, "faults", faults);
}
