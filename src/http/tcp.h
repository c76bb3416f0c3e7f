/* TCP sockets, addressed as HOST:PORT or [HOST]:PORT. All are non-blocking. */
#pragma once

#include <sys/socket.h>

#include "base/error.h"

#define TCP_ADDRESS_SIZE 64

struct tcp_address {
    struct sockaddr_storage storage;
    socklen_t len;
};

int tcp_resolve(const char *text, struct tcp_address *ret, struct error *err);
bool tcp_is_loopback(const struct tcp_address *address);

/* `ret_bound` has the real port if port 0 was asked for. A taken address is status 409. */
int tcp_listen(const struct tcp_address *address, char ret_bound[TCP_ADDRESS_SIZE],
               struct error *err);

/* Returns -1 with errno. */
int tcp_accept(int listener);

/* Tries each address of the host in turn. */
int tcp_dial(const char *text, int64_t deadline, struct error *err);

/*
 * For a socket that has turned writable while connecting: returns why that failed, or 0. A server
 * may accept, speak and reset before we look, and what it said is then still to be read.
 */
int tcp_connect_failure(int fd);

/* Sets it to send at once, to notice a peer that has vanished, and to reset on close. */
void tcp_prepare_for_relay(int fd);

/* From now on closing it is a reset, also if the process dies, so no cut looks like a whole. */
void tcp_reset_on_close(int fd);
/* Undoes that and closes it, so that what was written still arrives. */
void tcp_close_gently(int *fd);
