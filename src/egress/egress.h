/*
 * The keeper's side of a sandbox's network. One thread starts the gateway in its jail, answers it,
 * and starts another if it dies. A keeper has one egress, which lasts as long as it does.
 */
#pragma once

#include "base/json.h"
#include "gateway/protocol.h"
#include "jail/cgroup.h"

/* A gateway's cgroup is named after its machine's. */
#define EGRESS_CGROUP_SUFFIX "-gateway"

struct egress;

/* All that it points to must outlive the egress. */
struct egress_spec {
    const char *program; /* sandlot */
    const struct segment *segment;
    const struct cgroup *parent_cgroup;
    const char *name; /* of the machine's cgroup; need not outlive it */
    int64_t cpu_percent;
    uid_t uid_base;
    const char *log_path, *used_path;
};

/* Returns once the gateway runs. It lets nothing through until it is configured. */
struct egress *egress_start(const struct egress_spec *spec, struct error *err);

/*
 * Takes the daemon's "network". Except for the first, it returns only when no flow that this
 * forbids is left; a gateway that does not say so in time is killed.
 */
int egress_configure(struct egress *egress, const json_t *network, struct error *err);

/* These take NULL too. */
void egress_stop(struct egress *egress);
const struct meter *egress_meter(const struct egress *egress);
/* {allowed, denied, failed}: how many of each have been logged. */
json_t *egress_verdicts(const struct egress *egress);
