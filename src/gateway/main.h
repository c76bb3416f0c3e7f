/*
 * The gateway takes every flow of one guest, and decides. It parses what the guest sends, so it
 * runs in a jail, with no way to make a socket: it asks its keeper for each.
 */
#pragma once

/* `sandlot gateway`. gateway/protocol.h has the descriptors that it starts with. */
int gateway_main(void);
