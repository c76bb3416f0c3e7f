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
/* Whether it stands for every address of the host. */
bool tcp_is_wildcard(const struct tcp_address *address);

/* The other end's address, without its port. Empty if it has none, as on a Unix socket. */
void tcp_remote_host(int fd, char ret[TCP_ADDRESS_SIZE]);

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

/* Has a quiet connection fail within ten seconds of its other end vanishing. */
void tcp_probe_when_quiet(int fd);
/* For one that is not quiet: whether what it sent has had no acknowledgement for as long. */
bool tcp_is_unanswered(int fd);

/* Unlike a close, this is safe while another thread uses the socket, and wakes that thread. */
void tcp_reset(int fd);

/* From now on closing it is a reset, also if the process dies, so no cut looks like a whole. */
void tcp_reset_on_close(int fd);
/* Undoes that and closes it, so that what was written still arrives. */
void tcp_close_gently(int *fd);
