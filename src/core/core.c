#include "core/core.h"

#include "base/log.h"
#include "base/text.h"
#include "core/access.h"
#include "core/admission.h"
#include "core/chores.h"
#include "core/pool.h"
#include "core/recovery.h"
#include "core/secrets.h"
#include "core/sessions.h"
#include "core/uplink.h"
#include "image/assets.h"

static int install_default_image(struct core *core, struct error *err)
{
    struct asset built;
    auto_buf config = {0};
    if (asset_default_image(&core->host.home, &core->host.settings, &built, err) < 0 ||
        asset_install_image(&core->host.home, &built, err) < 0)
        return -1;
    if (file_read(PATH("%s/config.json", built.dir), MIB, &config) < 0)
        return fail_internal(err, "read the image's config in %s: %m", built.dir);

    struct image *image = &core->default_image;
    TEXT_COPY(image->digest, built.digest.hex);
    TEXT_COPY(image->name, DEFAULT_IMAGE_NAME);
    row_set(&image->config, config.data);
    image->created_at = epoch_ms();
    auto_db db = store_begin(core->store, err);
    return !db || db_insert(db, &image_table, image, err) < 0 ? -1 : db_commit(db, err);
}

static int find_default_image(struct core *core, struct error *err)
{
    auto_db db = store_read(core->store);
    return db_get(db, &image_table, "WHERE name = $1 ORDER BY created_at DESC",
                  DB_ARGS(DB_TEXT(DEFAULT_IMAGE_NAME)), &core->default_image, err);
}

struct shape core_default_shape(const struct core *core)
{
    struct shape shape = {.vcpus = DEFAULT_VCPUS, .disk_bytes = core->host.settings.disk_size};
    TEXT_COPY(shape.image.hex, core->default_image.digest);
    return shape;
}

json_t *core_image_config(struct core *core, const char *digest, struct error *err)
{
    auto_image image = {0};
    auto_db db = store_read(core->store);
    int found = db_get_by_key(db, &image_table, digest, &image, err);
    json_t *config = found > 0 ? json_parse_object(bytes_of_text(image.config)) : NULL;
    if (!config && found >= 0)
        error_set(err, 500, "internal", "the store has no config for the image %s", digest);
    return config;
}

int core_blueprint(struct core *core, const struct shape *shape, struct blueprint *ret,
                   struct error *err)
{
    auto_json *config = core_image_config(core, shape->image.hex, err);
    const char *image = HOME_IMAGE(&core->host.home, shape->image.hex);
    return config ? host_blueprint(&core->host, shape, image, config, ret, err) : -1;
}

static int open_store(struct core *core, struct error *err)
{
    const char *path = PATH("%s/sandlot.db", core->host.home.state);
    if (secrets_load_key(core, !file_exists(path), err) < 0)
        return -1;
    core->store = store_open(path, err);
    if (!core->store || access_bootstrap(core, err) < 0)
        return -1;
    int found = find_default_image(core, err);
    return found != 0 ? found : install_default_image(core, err);
}

/* Without a mirror no sandbox can start, but those that exist can still be used and stopped. */
static bool can_serve(int prepared, const struct error *err)
{
    bool lacks_guest = prepared < 0 && text_equal(err->code, ASSET_ERROR);
    if (lacks_guest)
        log_line("no sandbox can start for now: %s", err->message);
    return prepared == 0 || lacks_guest;
}

int core_open(struct core *core, struct error *err)
{
    pthread_mutex_init(&core->lock, NULL);
    pthread_cond_init(&core->changed, NULL);
    struct host *host = &core->host;
    if (proxy_parse(host->settings.upstream_proxy, host->settings.upstream_proxy_exceptions,
                    &core->proxy, err) < 0 ||
        !(core->uplink = uplink_load(core, err)))
        return -1;
    int prepared = host_open(host, err);
    if (!can_serve(prepared, err) || open_store(core, err) < 0)
        return -1;

    /* Now, so that no create has to wait for it. */
    struct shape shape = core_default_shape(core);
    auto_blueprint blueprint = {0};
    if (prepared == 0 && !can_serve(core_blueprint(core, &shape, &blueprint, err), err))
        return -1;
    admission_restore_ballast(core);
    if (host_create_cgroup(host, err) < 0 || recovery_run(core, err) < 0 ||
        chores_start(core, err) < 0 || pool_start(core, err) < 0) {
        cgroup_remove(&host->cgroup);
        return -1;
    }
    return 0;
}

void core_close(struct core *core, bool stop_sandboxes)
{
    admission_close(core);
    pool_stop(core);
    if (stop_sandboxes)
        sessions_stop_all(core);
    HOLD(&core->lock);
    if (core->live)
        log_line("sandboxes are still running; the next daemon adopts them, and `sandlot shutdown` "
                 "stops them");
    else
        cgroup_remove(&core->host.cgroup);
}
