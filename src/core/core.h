/* The daemon's state. Everything that must survive it is in the store or with a keeper. */
#pragma once

#include "base/thread.h"
#include "core/host.h"
#include "net/proxy.h"
#include "policy/name.h"
#include "store/rows.h"

/* What a published port's URL is made of, beside its subdomain. */
struct port_urls {
    bool secure;
    char domain[HOST_NAME_SIZE];
    uint16_t port;
};

struct core {
    struct host host;
    int64_t opened_at;

    /* How the daemon is reached. */
    char url[sizeof((struct daemon_address *)0)->url];
    struct port_urls port_urls;
    uint16_t listening_ports[3]; /* TCP, and closed to guests; 0 if unused */
    /* Called once port_find has stopped finding the subdomain. May be NULL. */
    void (*port_unpublished)(const char *subdomain);

    /* All empty or NULL on one machine, so that `node_id = $1` finds its rows there too. */
    char cluster_id[ID_SIZE], node_id[ID_SIZE];
    char node_address[ADDRESS_SIZE]; /* set with how the daemon is reached */
    struct peers *peers;
    struct roster *roster;
    struct replicas *replicas;

    struct store *store;
    uint8_t key[KEY_SIZE]; /* seals secrets in the store */
    struct image_rules *image_rules;
    struct jobs *jobs;
    struct pool *pool;
    struct stats *stats;
    struct proxy proxy;
    json_t *uplink;                  /* see core/uplink.h; never changes */
    _Atomic int64_t network_changes; /* counts those of secrets and private networks */

    pthread_mutex_t lock; /* guards all below */
    pthread_cond_t changed;
    struct live_session *live;
    struct name_hold *held_names;
    struct tally *tallies;
    int64_t promised_memory, promised_disk;
    int64_t admitted, starting;
    bool closing;
};

static inline bool in_cluster(const struct core *core)
{
    return *core->node_id;
}
