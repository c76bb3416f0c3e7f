/*
 * Connections that have yet to prove that they are nodes. They are few, and a full lobby makes room
 * at the cost of the address that has the most in it, so a stranger pushes out only itself.
 */
#pragma once

#include "base/thread.h"
#include "http/tcp.h"

#define LOBBY_SEATS 256

struct lobby {
    pthread_mutex_t lock;
    struct seat {
        int fd;
        int share; /* how many seats its address has */
        char address[TCP_ADDRESS_SIZE];
    } seats[LOBBY_SEATS]; /* oldest first */
    size_t count;
};

/* One that has to make room is reset, which ends its handshake. */
void lobby_enter(struct lobby *lobby, int fd);
/* Before the socket is closed. */
void lobby_leave(struct lobby *lobby, int fd);
