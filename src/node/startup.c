#include "node/startup.h"

#include <sys/stat.h>

#include "access/access.h"
#include "base/log.h"
#include "base/text.h"
#include "capacity/admission.h"
#include "capacity/stats.h"
#include "cluster/identity.h"
#include "core/jobs.h"
#include "core/secrets.h"
#include "core/uplink.h"
#include "metrics/counters.h"
#include "node/chores.h"
#include "node/cluster_chores.h"
#include "node/heap.h"
#include "node/joining.h"
#include "node/renewal.h"
#include "sandbox/recovery.h"
#include "sandbox/sessions.h"
#include "storage/compaction.h"
#include "supply/image_names.h"
#include "supply/image_resolve.h"
#include "supply/pool.h"

/* A new store names no file, so the sweeps would remove every disk in the home. */
static int check_store_is_there(const struct home *home, const char *path, struct error *err)
{
    struct stat status;
    auto_strings layers = {0};
    if ((stat(path, &status) == 0 && status.st_size > 0) ||
        dir_list(HOME_LAYERS(home), &layers) < 0 || layers.count == 0)
        return 0;
    return fail_internal(
        err,
        "%s is missing or empty, but the home has disks; restore it, or remove %s to start anew",
        path, HOME_LAYERS(home));
}

static int open_own_store(struct core *core, struct error *err)
{
    const char *path = PATH("%s/sandlot.db", core->host.home.state);
    if (!file_exists(path) && file_exists(HOME_CLUSTER_ID(&core->host.home)))
        return fail_input(err, "%s is the home of a cluster's node, and `database` is not set",
                          core->host.home.state);
    if (check_store_is_there(&core->host.home, path, err) < 0 ||
        secrets_load_key(core, !file_exists(path), err) < 0)
        return -1;
    core->store = store_open(path, err);
    return core->store ? 0 : -1;
}

static int open_store(struct core *core, struct error *err)
{
    if ((!in_cluster(core) && open_own_store(core, err) < 0) || access_bootstrap(core, err) < 0)
        return -1;
    return images_sweep(core, err) < 0 ? -1 : image_names_open(core, err);
}

/* Without a mirror no sandbox can start, but those that exist can still be used and stopped. */
static bool can_serve(int prepared, const struct error *err)
{
    bool lacks_guest = prepared < 0 && text_equal(err->code, ASSET_ERROR);
    if (lacks_guest)
        log_line("no sandbox can start for now: %s", err->message);
    return prepared == 0 || lacks_guest;
}

int node_open(struct core *core, struct error *err)
{
    heap_open();
    pthread_mutex_init(&core->lock, NULL);
    pthread_cond_init(&core->changed, NULL);
    core->opened_at = epoch_ms();
    struct host *host = &core->host;
    if (text_equal(host->settings.log_format, "json"))
        log_use_json();
    counters_open();
    stats_open(core);
    jobs_open(core);
    if (proxy_parse(host->settings.upstream_proxy, host->settings.upstream_proxy_exceptions,
                    &core->proxy, err) < 0 ||
        !(core->uplink = uplink_load(core, err)) || image_rules_load(core, err) < 0)
        return -1;
    if (file_exists(HOME_MIGRATING(&host->home)))
        return fail_input(
            err, "the move of %s into a cluster was interrupted; run `sandlot migrate` again",
            host->home.state);
    int prepared = host_open(host, err);
    if (!can_serve(prepared, err) || (*host->settings.database && node_join(core, err) < 0) ||
        open_store(core, err) < 0)
        return -1;

    /* Now, so that no create has to wait for it. */
    if (prepared == 0 && !can_serve(image_prepare_default(core, err), err))
        return -1;
    admission_restore_ballast(core);
    if (host_create_cgroup(host, err) < 0 || recovery_run(core, err) < 0 ||
        chores_start(core, err) < 0 || compaction_start(core, err) < 0 ||
        (in_cluster(core) && cluster_chores_start(core, err) < 0) || pool_start(core, err) < 0) {
        cgroup_remove(&host->cgroup);
        return -1;
    }
    /* The adopted sessions are counted from this first reading on. */
    struct stats_list adopted = stats_read(core, NULL);
    stats_list_free(&adopted);
    return 0;
}

void node_close(struct core *core, bool stop_sandboxes)
{
    admission_close(core);
    jobs_close(core);
    pool_stop(core);
    if (stop_sandboxes)
        sessions_stop_all(core, STOP_PLAIN);
    compaction_stop();
    if (in_cluster(core))
        renewal_close(core);
    HOLD(&core->lock);
    if (core->live)
        log_line("sandboxes are still running; the next daemon adopts them, and `sandlot shutdown` "
                 "stops them");
    else
        cgroup_remove(&core->host.cgroup);
}
