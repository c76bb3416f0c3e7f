/*
 * The only code that opens a socket for a guest. Each function returns one, or -1 with the reason
 * in `reply`. Every address goes through network_reaches first.
 */
#pragma once

#include "egress/network.h"

/*
 * `type` is SOCK_STREAM or SOCK_DGRAM. `name`, unless it is NULL, is said to have that address. It
 * waits only where there is a proxy, so the socket may still be connecting.
 */
int dial_address(const struct network *network, int type, struct address address, const char *name,
                 uint16_t port, struct reply *reply);

/* Resolves the normalised name, and tries its addresses in turn. */
int dial_name(const struct network *network, int type, const char *name, uint16_t port,
              struct reply *reply);
