/*
 * The far end of a guest's network cable: a namespace with that one interface and no way out. All
 * that leaves it does so through the sockets below, which the gateway holds. No process stays in
 * the namespace, and it is gone once these descriptors are.
 */
#pragma once

#include "base/error.h"

enum segment_socket {
    SEGMENT_WATCHER,   /* reads the guest's SYNs, and packets that are neither TCP nor UDP */
    SEGMENT_LISTENER,  /* accepts a connection to any address, once its SYN is written below */
    SEGMENT_TO_SELF,   /* writes IP packets to the namespace's own stack */
    SEGMENT_TO_GUEST,  /* writes IP packets to the guest */
    SEGMENT_DATAGRAMS, /* reads UDP to any address */
    SEGMENT_SOCKETS,
};

struct segment {
    int tap; /* for the VMM */
    int sockets[SEGMENT_SOCKETS];
};

/* With a `guest_namespace` other than -1, the cable is a veth into it and there is no tap. */
struct segment *segment_new(int guest_namespace, struct error *err);

void segment_free(struct segment **segment);
#define auto_segment CLEANUP(segment_free) struct segment *

/* Fails, saying why, if sandboxes can have no network on this host. */
int net_probe(struct error *err);
