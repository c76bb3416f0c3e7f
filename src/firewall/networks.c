#include "firewall/networks.h"

#include <net/if.h>

#include "access/projects.h"
#include "base/text.h"
#include "policy/address.h"

int network_get(struct db *db, const char *name, struct network *ret, struct error *err)
{
    int found = db_get_by_key(db, &network_table, name, ret, err);
    return found == 0 ? fail_missing(err, "there is no network \"%.128s\"", name) : MIN(found, 0);
}

/* Whether the host has the address or the interface is not asked, since a tunnel may be down. */
static int check(const struct network_wish *wish, struct error *err)
{
    const char *source = wish->source_address, *interface = wish->interface;
    if (source && *source && !address_parse(source, &(struct address){0}))
        return fail_input(err, "sourceAddress must be an IP address");
    if (interface && (strlen(interface) >= IF_NAMESIZE || strpbrk(interface, "/: \t\r\n")))
        return fail_input(err, "interface must be the name of a network interface");
    auto_ranges ranges = {0};
    return ranges_add_json(&ranges, wish->ranges, "ranges", err);
}

static int revoke_all(struct db *db, const char *name, struct error *err)
{
    return db_run(db, "DELETE FROM network_grants WHERE network_name = $1", DB_ARGS(DB_TEXT(name)),
                  err);
}

static int grant_only(struct db *db, const char *name, const json_t *projects, struct error *err)
{
    if (revoke_all(db, name, err) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(projects); i++) {
        const char *wanted = json_string_value(json_array_get(projects, i));
        auto_project project = {0};
        int found = project_find(db, wanted, &project, err);
        if (found == 0)
            return fail_input(err, "projects[%zu]: there is no project \"%.128s\"", i, wanted);
        if (found < 0 ||
            db_run(db, "INSERT INTO network_grants VALUES ($1, $2) ON CONFLICT DO NOTHING",
                   DB_ARGS(DB_TEXT(name), DB_TEXT(project.id)), err) < 0)
            return -1;
    }
    return 0;
}

static int apply(struct db *db, const struct network_wish *wish, struct network *network,
                 struct error *err)
{
    if (check(wish, err) < 0)
        return -1;
    if (wish->source_address)
        TEXT_COPY(network->source_address, wish->source_address);
    if (wish->interface)
        TEXT_COPY(network->interface, wish->interface);
    if (wish->ranges)
        row_set_json(&network->ranges, wish->ranges);
    network->updated_at = epoch_ms();
    return wish->projects ? grant_only(db, network->name, wish->projects, err) : 0;
}

int network_create(struct core *core, const char *name, const struct network_wish *wish,
                   struct error *err)
{
    auto_network network = {0};
    auto_db db = store_begin(core->store, err);
    int found = db ? db_get_by_key(db, &network_table, name, &network, err) : -1;
    if (found != 0)
        return found < 0 ? -1 : fail_input(err, "\"%s\" already exists", name);
    TEXT_COPY(network.name, name);
    network.created_at = epoch_ms();
    if (apply(db, wish, &network, err) < 0 || db_insert(db, &network_table, &network, err) < 0)
        return -1;
    return db_commit(db, err);
}

int network_update(struct core *core, const char *name, const struct network_wish *wish,
                   struct error *err)
{
    auto_network network = {0};
    auto_db db = store_begin(core->store, err);
    if (!db || network_get(db, name, &network, err) < 0 || apply(db, wish, &network, err) < 0 ||
        db_update(db, &network_table, &network, err) < 0)
        return -1;
    return db_commit(db, err);
}

int network_delete(struct core *core, const char *name, struct error *err)
{
    auto_db db = store_begin(core->store, err);
    if (!db || revoke_all(db, name, err) < 0 ||
        db_run(db, "DELETE FROM networks WHERE name = $1", DB_ARGS(DB_TEXT(name)), err) < 0)
        return -1;
    return db_commit(db, err);
}

json_t *network_projects(struct db *db, const char *name, struct error *err)
{
    auto_rows projects = {0};
    if (db_list(db, &project_table,
                "JOIN network_grants ON project_id = id WHERE network_name = $1 ORDER BY name",
                DB_ARGS(DB_TEXT(name)), &projects, err) < 0)
        return NULL;
    json_t *names = json_array();
    for (size_t i = 0; i < projects.count; i++)
        json_array_append_new(names,
                              json_string(((struct project *)db_rows_at(&projects, i))->name));
    return names;
}

int network_find_granted(struct core *core, const struct sandbox *sandbox, struct network *ret,
                         struct error *err)
{
    if (!*sandbox->network_name)
        return 0;
    auto_db db = store_read(core->store);
    return db_get(db, &network_table,
                  "JOIN network_grants ON network_name = name WHERE name = $1 AND project_id = $2",
                  DB_ARGS(DB_TEXT(sandbox->network_name), DB_TEXT(sandbox->project_id)), ret, err);
}
