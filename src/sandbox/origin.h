/* What a session starts from: its sandbox's current snapshot, or else only its image. */
#pragma once

#include "storage/chains.h"
#include "storage/images.h"

struct origin {
    struct snapshot snapshot; /* its id is empty if there is none */
    struct chain chain;
    struct image_use image;
    json_t *workspace; /* as a keeper takes it */
};

/*
 * Gives the sandbox its snapshot's image, folder and disk size. The files stay until
 * origin_close, whatever is deleted or merged meanwhile.
 */
int origin_open(struct core *core, struct sandbox *sandbox, struct origin *ret, struct error *err);

/* In the transaction that stores the session. Fails with 410 if the snapshot has gone since. */
int origin_commit(struct db *db, const struct origin *origin, struct error *err);

void origin_close(struct origin *origin);
