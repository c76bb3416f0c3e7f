/*
 * TLS on a non-blocking socket, with buffers on both sides. Nothing here waits.
 *
 * The socket is read only after a wait has found it readable, and only a few times. So no read is
 * wasted, and the busiest connection still comes to a wait, where it learns of being cancelled.
 */
#pragma once

#include <openssl/types.h>
#include <poll.h>

#include "base/buf.h"
#include "base/error.h"

struct conduit {
    int fd;
    SSL *tls;
    struct buf input, output; /* plain text */
    bool ended;               /* the peer has closed its side, and `input` has all that it sent */
    bool failed;              /* the same, but by a reset or an error */
    bool send_failed;         /* `output` goes nowhere */
    size_t bytes_in, bytes_out;

    struct bytes early; /* read from the socket before it was ours */
    struct buf wire;    /* encrypted, and not yet sent */
    int reads_left;
    bool starved, blocked; /* waiting to read, and to write */
    bool saw_eof, saw_reset;
    bool finishing, finished;
};

/* Takes `tls`, but not the socket. The conduit must not move. */
void conduit_open(struct conduit *conduit, int fd, SSL *tls, struct bytes early);
void conduit_free(struct conduit *conduit);

/* Returns 1 once it is done, and 0 until then. */
int conduit_shake_hands(struct conduit *conduit, struct error *err);
bool conduit_speaks_h2(const struct conduit *conduit);

/* Adds at most one record to `input`. Each of the two returns whether anything changed. */
bool conduit_receive(struct conduit *conduit);
bool conduit_flush(struct conduit *conduit);

/* Whether more should be added to `output`. */
bool conduit_has_room(const struct conduit *conduit);
bool conduit_is_flushed(const struct conduit *conduit);

/* Closes our side, after what is in `output`. */
void conduit_finish(struct conduit *conduit);

/* Frees the buffers that are empty. */
void conduit_rest(struct conduit *conduit);

/* What to wait for, and what came of it. */
short conduit_events(const struct conduit *conduit);
void conduit_wake(struct conduit *conduit, short revents);
