/* What this host offers: an engine, cgroups, and the cached parts that machines are made from. */
#pragma once

#include "base/crypto.h"
#include "image/assets.h"
#include "template/probe.h"

#define MEMORY_MB_PER_VCPU 2048
#define DEFAULT_IMAGE_NAME "sandlot/default"
#define DEFAULT_VCPUS 2
#define VCPUS_MAX 32

enum isolation {
    ISOLATION_MICROVM,
    ISOLATION_CONTAINER,
    ISOLATIONS,
};

struct host {
    struct home home;
    struct settings settings;
    struct engine_choice choice;         /* valid once `engine` is set */
    const struct engine *_Atomic engine; /* for microVMs */
    struct cgroup cgroup;                /* holds every machine of this home */
    bool networked;                      /* machines get a gateway */
    int64_t memory_total, memory_limit;
};

/*
 * Needs `home` and `settings`. Chooses the engine for microVMs, unless the server runs containers.
 * If only that fails, it is tried again later.
 */
int host_open(struct host *host, struct error *err);

int host_choose_engine(struct host *host, struct error *err);

/* Makes host->cgroup. Without it machines still run, limited only by their virtual hardware. */
int host_create_cgroup(struct host *host, struct error *err);

/* Machines of one shape share a template. */
struct shape {
    struct digest image;
    int64_t vcpus, disk_bytes;
    enum isolation isolation;
};

struct blueprint {
    struct machine_spec machine;
    char template[PATH_MAX];
    json_t *rehearsal;
};

void blueprint_free(struct blueprint *blueprint);
#define auto_blueprint CLEANUP(blueprint_free) struct blueprint

struct machine_parts {
    const char *image_path;
    const json_t *image_config;
    const struct asset *kernel; /* NULL for the current one */
};

/* Builds whatever the cache lacks for this shape. */
int host_blueprint(struct host *host, const struct shape *shape, const struct machine_parts *parts,
                   struct blueprint *ret, struct error *err);

/* Fills the cache for a default sandbox, without a daemon. */
int host_prepare(struct host *host, enum isolation isolation, struct blueprint *ret,
                 struct error *err);
