#include "broker/conduit.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <sys/socket.h>

#include "http/tls.h"

#define RECORD_SIZE (16 * KIB)
#define UNSENT_MAX (64 * KIB)
#define READS_PER_WAIT 8

static int socket_read(BIO *bio, char *into, int room)
{
    struct conduit *conduit = BIO_get_data(bio);
    struct bytes part;
    BIO_clear_retry_flags(bio);
    if (conduit->early.len > 0 &&
        bytes_take(&conduit->early, MIN((size_t)room, conduit->early.len), &part)) {
        memcpy(into, part.at, part.len);
        return (int)part.len;
    }
    if (conduit->reads_left > 0) {
        ssize_t n = recv(conduit->fd, into, (size_t)room, 0);
        conduit->reads_left = n == room ? conduit->reads_left - 1 : 0;
        conduit->bytes_in += (size_t)MAX(n, 0);
        conduit->saw_eof = n == 0;
        if (n >= 0 || (errno != EAGAIN && errno != EINTR))
            return (int)n;
    }
    BIO_set_retry_read(bio);
    return -1;
}

/* Records collect here, so OpenSSL never waits to write, and many leave in one call. */
static int socket_write(BIO *bio, const char *data, int len)
{
    struct conduit *conduit = BIO_get_data(bio);
    buf_add(&conduit->wire, data, (size_t)len);
    return len;
}

static long socket_control(BIO *bio, int command, long number, void *pointer)
{
    const struct conduit *conduit = BIO_get_data(bio);
    return command == BIO_CTRL_FLUSH || (command == BIO_CTRL_EOF && conduit->saw_eof);
}

static BIO_METHOD *socket_method;

static void make_socket_method(void)
{
    socket_method = must(BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "conduit"));
    BIO_meth_set_read(socket_method, socket_read);
    BIO_meth_set_write(socket_method, socket_write);
    BIO_meth_set_ctrl(socket_method, socket_control);
}

void conduit_open(struct conduit *conduit, int fd, SSL *tls, struct bytes early)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_socket_method);
    *conduit = (struct conduit){.fd = fd, .tls = tls, .early = early};
    BIO *bio = must(BIO_new(socket_method));
    BIO_set_data(bio, conduit);
    BIO_set_init(bio, 1);
    SSL_set_bio(tls, bio, bio);
    SSL_set_min_proto_version(tls, TLS1_2_VERSION);
    /* Many peers close without a close_notify, and clients put up with it. */
    SSL_set_options(tls, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_set_read_ahead(tls, 1);
}

void conduit_free(struct conduit *conduit)
{
    SSL_free(TAKE(conduit->tls));
    buf_free(&conduit->input);
    buf_free(&conduit->output);
    buf_free(&conduit->wire);
}

int conduit_shake_hands(struct conduit *conduit, struct error *err)
{
    if (conduit->starved)
        return 0;
    ERR_clear_error();
    int result = SSL_do_handshake(conduit->tls);
    if (result == 1)
        return 1;
    conduit->starved = SSL_get_error(conduit->tls, result) == SSL_ERROR_WANT_READ;
    if (conduit->starved)
        return 0;
    long verdict = SSL_get_verify_result(conduit->tls);
    const char *reason = verdict == X509_V_OK ? ERR_reason_error_string(ERR_get_error())
                                              : X509_verify_cert_error_string(verdict);
    return fail(err, 502, "tls_failed", "%s%s",
                verdict == X509_V_OK ? "" : "its certificate is not trusted: ",
                reason ? reason : "the connection closed");
}

bool conduit_speaks_h2(const struct conduit *conduit)
{
    const uint8_t *protocol;
    unsigned len;
    SSL_get0_alpn_selected(conduit->tls, &protocol, &len);
    return len == 2 && memcmp(protocol, "h2", 2) == 0;
}

/* Once a write has met a reset, reads show a plain end. Nor is the middle of a record an end. */
static bool is_cut_short(const struct conduit *conduit)
{
    return conduit->saw_eof && (conduit->saw_reset || SSL_has_pending(conduit->tls));
}

bool conduit_receive(struct conduit *conduit)
{
    if (conduit->ended || conduit->failed)
        return false;
    conduit->starved |=
        conduit->reads_left == 0 && conduit->early.len == 0 && !SSL_has_pending(conduit->tls);
    if (conduit->starved)
        return false;

    short unused;
    ssize_t n =
        tls_read(conduit->tls, buf_reserve(&conduit->input, RECORD_SIZE), RECORD_SIZE, &unused);
    buf_grew(&conduit->input, (size_t)MAX(n, 0));
    conduit->starved = n < 0 && errno == EAGAIN;
    conduit->ended = n == 0 && !is_cut_short(conduit);
    conduit->failed = n <= 0 && !conduit->starved && !conduit->ended;
    return !conduit->starved;
}

static void encrypt_output(struct conduit *conduit)
{
    short unused;
    struct buf *output = &conduit->output;
    if (output->len > 0 && !conduit->send_failed &&
        tls_write(conduit->tls, output->data, output->len, &unused) < 0)
        conduit->send_failed = true;
    buf_clear(output);
}

bool conduit_flush(struct conduit *conduit)
{
    if (conduit->blocked || conduit_is_flushed(conduit))
        return false;
    encrypt_output(conduit);
    struct buf *wire = &conduit->wire;
    if (wire->len > 0 && !conduit->send_failed) {
        ssize_t n = send(conduit->fd, wire->data, wire->len, MSG_NOSIGNAL);
        conduit->saw_reset = n < 0 && errno == ECONNRESET;
        conduit->send_failed = n < 0 && errno != EAGAIN && errno != EINTR;
        conduit->bytes_out += (size_t)MAX(n, 0);
        buf_consume(wire, (size_t)MAX(n, 0));
    }
    if (conduit->send_failed)
        buf_clear(wire);
    conduit->blocked = wire->len > 0;
    if (conduit->finishing && !conduit->blocked && !conduit->finished) {
        shutdown(conduit->fd, SHUT_WR);
        conduit->finished = true;
    }
    return true;
}

bool conduit_has_room(const struct conduit *conduit)
{
    return conduit->output.len + conduit->wire.len < UNSENT_MAX;
}

bool conduit_is_flushed(const struct conduit *conduit)
{
    return conduit->output.len + conduit->wire.len == 0 && conduit->finishing == conduit->finished;
}

void conduit_finish(struct conduit *conduit)
{
    if (conduit->finishing)
        return;
    conduit->finishing = true;
    encrypt_output(conduit);
    if (!conduit->failed && SSL_is_init_finished(conduit->tls))
        SSL_shutdown(conduit->tls);
}

void conduit_rest(struct conduit *conduit)
{
    struct buf *buffers[] = {&conduit->input, &conduit->output, &conduit->wire};
    for (size_t i = 0; i < ARRAY_LEN(buffers); i++)
        if (buffers[i]->len == 0)
            buf_free(buffers[i]);
}

short conduit_events(const struct conduit *conduit)
{
    return (short)((conduit->starved ? POLLIN : 0) | (conduit->blocked ? POLLOUT : 0));
}

void conduit_wake(struct conduit *conduit, short revents)
{
    if (revents & ~POLLOUT) {
        conduit->starved = false;
        conduit->reads_left = READS_PER_WAIT;
    }
    if (revents & ~POLLIN)
        conduit->blocked = false;
}
