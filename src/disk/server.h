/*
 * The block server: a jailed process that shows a container's chains to the host's kernel, each as
 * a FUSE file. It outlives its keeper for as long as a file system is still being unmounted.
 */
#pragma once

#include "base/error.h"

#define BLOCK_SERVER "block-server"
#define BLOCK_SERVER_FD 3
#define BLOCK_SLOTS 16

enum block_operation {
    BLOCK_LAYER,   /* brings a layer for the next request, and gets no answer */
    BLOCK_SERVE,   /* brings a FUSE device, for those layers */
    BLOCK_COVER,   /* brings a new top; that layer is the old one, opened for reading */
    BLOCK_RELEASE, /* commits a slot, and closes its layers */
};

/* The answer is a struct error, whose status is 0 if all went well. */
struct block_request {
    uint32_t operation, slot, is_writable;
};

int block_server_main(void);
