#include "core/host.h"

#include "base/log.h"
#include "base/text.h"
#include "base/thread.h"
#include "core/isolation.h"
#include "core/process_request.h"
#include "engine/container.h"
#include "template/template.h"

int host_choose_engine(struct host *host, struct error *err)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    HOLD(&lock);
    if (host->engine)
        return 0;
    if (probe_engine(&host->home, &host->settings, &host->choice, err) < 0)
        return -1;
    host->engine = host->choice.engine;
    return 0;
}

int host_open(struct host *host, struct error *err)
{
    host->memory_total = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    host->memory_limit = host->settings.memory_limit;
    if (host->memory_limit == 0)
        host->memory_limit = host->memory_total / 10 * 9;
    host->settings.disk_size -= host->settings.disk_size % MIB;
    if (home_create(&host->home, err) < 0)
        return -1;
    host->networked = net_probe(err) == 0;
    if (!host->networked)
        log_line("sandboxes have no network on this host: %s", err->message);
    if (isolation_for(host, NULL) == ISOLATION_MICROVM)
        return host_choose_engine(host, err);
    struct cgroup parent;
    cgroup_find(host->settings.cgroup_parent, &parent);
    return container_check_host(&parent, err);
}

int host_create_cgroup(struct host *host, struct error *err)
{
    const char *wanted = host->settings.cgroup_parent;
    struct cgroup parent;
    cgroup_find(wanted, &parent);
    if (*wanted && !*parent.dirs[CGROUP_MEMORY])
        return fail_internal(err, "cgroup-parent %s has no memory controller that we may use",
                             wanted);
    const char *name = PATH("sandlot-%.12s", digest_of(bytes_of_text(host->home.state)).hex);
    return cgroup_create_top(&parent, name, host->memory_limit, &host->cgroup, err);
}

void blueprint_free(struct blueprint *blueprint)
{
    json_decref(TAKE(blueprint->rehearsal));
}

static int describe_microvm(struct host *host, const struct asset *chosen_kernel,
                            struct template_spec *into, struct error *err)
{
    struct asset kernel = chosen_kernel ? *chosen_kernel : (struct asset){0};
    if (host_choose_engine(host, err) < 0 ||
        (!chosen_kernel && asset_kernel(&host->home, &host->settings, &kernel, err) < 0))
        return -1;
    into->machine = probe_machine_spec(&host->choice, &host->settings, kernel.dir);
    into->kernel = kernel.digest;
    return 0;
}

int host_blueprint(struct host *host, const struct shape *shape, const struct machine_parts *parts,
                   struct blueprint *ret, struct error *err)
{
    ret->rehearsal =
        process_request(parts->image_config, NULL, &(struct process_wish){.command = "true"});
    struct template_spec spec = {.image = shape->image, .rehearsal = ret->rehearsal};
    if (shape->isolation == ISOLATION_CONTAINER)
        spec.machine = (struct machine_spec){
            .engine = &engine_container,
            .uid_base = host->settings.jail_uid_base,
            .container_uid_base = host->settings.container_uid_base,
        };
    else if (describe_microvm(host, parts->kernel, &spec, err) < 0)
        return -1;
    TEXT_COPY(spec.machine.image, parts->image_path);
    spec.machine.vcpus = shape->vcpus;
    spec.machine.memory_mb = shape->vcpus * MEMORY_MB_PER_VCPU;
    spec.machine.disk_bytes = shape->disk_bytes;
    spec.machine.networked = host->networked;
    spec.machine.parent_cgroup = host->cgroup;
    ret->machine = spec.machine;
    return template_ensure(host->home.cache, &spec, ret->template, err);
}

int host_prepare(struct host *host, enum isolation isolation, struct blueprint *ret,
                 struct error *err)
{
    struct asset image;
    if (asset_default_image(&host->home, &host->settings, &image, err) < 0)
        return -1;
    auto_json *config = json_read_file(PATH("%s/config.json", image.dir));
    if (!config)
        return fail_internal(err, "%s is damaged, and safe to delete", image.dir);
    struct shape shape = {image.digest, DEFAULT_VCPUS, host->settings.disk_size, isolation};
    struct machine_parts parts = {PATH("%s/root.sqfs", image.dir), config};
    return host_blueprint(host, &shape, &parts, ret, err);
}
