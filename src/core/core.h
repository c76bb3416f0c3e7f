/* The daemon's state. Everything that must survive it is in the store or with a keeper. */
#pragma once

#include "base/thread.h"
#include "core/host.h"
#include "store/rows.h"

#define DEFAULT_IMAGE_NAME "sandlot/default"

struct core {
    struct host host;
    struct store *store;
    uint8_t key[KEY_SIZE]; /* seals secrets in the store */
    struct image default_image;
    struct pool *pool;

    pthread_mutex_t lock; /* guards all below */
    pthread_cond_t changed;
    struct live_session *live;
    struct name_hold *held_names;
    struct tally *tallies;
    int64_t promised_memory, promised_disk;
    int64_t admitted, starting;
    bool closing;
};

/* Needs host.home and host.settings. Prepares what is missing, and adopts running sandboxes. */
int core_open(struct core *core, struct error *err);

/* Sandboxes that are not stopped run on under their keepers, for the next daemon to adopt. */
void core_close(struct core *core, bool stop_sandboxes);

struct shape core_default_shape(const struct core *core);

/* Returns the image's config, or NULL. */
json_t *core_image_config(struct core *core, const char *digest, struct error *err);

int core_blueprint(struct core *core, const struct shape *shape, struct blueprint *ret,
                   struct error *err);
