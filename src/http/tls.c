#include "http/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>

#include "base/file.h"
#include "base/io.h"

void tls_context_drop(SSL_CTX **context)
{
    SSL_CTX_free(*context);
}

static SSL_CTX *context_new(const SSL_METHOD *method)
{
    SSL_CTX *context = must(SSL_CTX_new(method));
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    /* HTTP marks the end of its own messages. */
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    return context;
}

static const char *last_reason(void)
{
    unsigned long code = ERR_get_error();
    ERR_clear_error();
    const char *reason =
        ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    return reason ? reason : "the connection closed or timed out";
}

SSL_CTX *tls_server_context(const char *certificate, const char *key, struct error *err)
{
    auto_tls_context context = context_new(TLS_server_method());
    /* An encrypted key fails, and does not prompt. */
    SSL_CTX_set_default_passwd_cb_userdata(context, "");
    if (SSL_CTX_use_certificate_chain_file(context, certificate) != 1)
        error_set(err, 400, "bad_request", "tls-cert %s: %s", certificate, last_reason());
    else if (SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) != 1 ||
             SSL_CTX_check_private_key(context) != 1)
        error_set(err, 400, "bad_request", "tls-key %s: %s", key, last_reason());
    else
        return TAKE(context);
    return NULL;
}

static ssize_t outcome(SSL *tls, int result, short *ret_events)
{
    int problem = SSL_get_error(tls, result);
    if (result > 0 || problem == SSL_ERROR_ZERO_RETURN)
        return MAX(result, 0);
    *ret_events = problem == SSL_ERROR_WANT_WRITE ? POLLOUT : POLLIN;
    errno = problem == SSL_ERROR_WANT_READ || problem == SSL_ERROR_WANT_WRITE ? EAGAIN : ECONNRESET;
    return -1;
}

static bool shake_hands(SSL *tls, int fd, int64_t deadline)
{
    SSL_set_fd(tls, fd);
    for (short events;;) {
        ERR_clear_error();
        ssize_t result = outcome(tls, SSL_do_handshake(tls), &events);
        if (result >= 0 || errno != EAGAIN || io_wait(fd, events, deadline) < 0)
            return result > 0;
    }
}

SSL *tls_accept(SSL_CTX *context, int fd, int64_t deadline)
{
    CLEANUP(tls_close) SSL *tls = must(SSL_new(context));
    SSL_set_accept_state(tls);
    return shake_hands(tls, fd, deadline) ? TAKE(tls) : NULL;
}

const char *tls_system_bundle(void)
{
    const char *const usual[] = {X509_get_default_cert_file(), "/etc/ssl/certs/ca-certificates.crt",
                                 "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"};
    for (size_t i = 0; i < ARRAY_LEN(usual); i++)
        if (file_exists(usual[i]))
            return usual[i];
    return NULL;
}

static int load_trust(SSL_CTX *context, const char *path, struct error *err)
{
    if (*path && SSL_CTX_load_verify_file(context, path) != 1)
        return fail_input(err, "read the certificates in %s: %s", path, last_reason());
    return 0;
}

static void explain_failure(const SSL *tls, const char *what, struct error *err)
{
    long verdict = SSL_get_verify_result(tls);
    error_set(err, 500, "internal", "%s: %s", what,
              verdict == X509_V_OK ? last_reason() : X509_verify_cert_error_string(verdict));
}

SSL *tls_connect(int fd, const char *host, struct tls_trust trust, int64_t deadline,
                 struct error *err)
{
    auto_tls_context context = context_new(TLS_client_method());
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    if (!*trust.only)
        SSL_CTX_set_default_verify_paths(context);
    if (load_trust(context, trust.only, err) < 0 || load_trust(context, trust.extra, err) < 0)
        return NULL;
    CLEANUP(tls_close) SSL *tls = must(SSL_new(context));
    SSL_set_connect_state(tls);
    bool named = X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), host) == 1 ||
                 (SSL_set1_host(tls, host) == 1 && SSL_set_tlsext_host_name(tls, host) == 1);
    if (named && shake_hands(tls, fd, deadline))
        return TAKE(tls);
    explain_failure(tls, PATH("TLS with %s", host), err);
    return NULL;
}

SSL *tls_connect_with(SSL_CTX *context, int fd, int64_t deadline, struct error *err)
{
    CLEANUP(tls_close) SSL *tls = must(SSL_new(context));
    SSL_set_connect_state(tls);
    if (shake_hands(tls, fd, deadline))
        return TAKE(tls);
    explain_failure(tls, "TLS", err);
    return NULL;
}

ssize_t tls_read(SSL *tls, void *into, size_t len, short *ret_events)
{
    ERR_clear_error();
    return outcome(tls, SSL_read(tls, into, (int)MIN(len, INT_MAX)), ret_events);
}

ssize_t tls_write(SSL *tls, const void *data, size_t len, short *ret_events)
{
    ERR_clear_error();
    ssize_t n = outcome(tls, SSL_write(tls, data, (int)MIN(len, INT_MAX)), ret_events);
    if (n == 0)
        errno = EPIPE;
    return n == 0 ? -1 : n;
}

void tls_close(SSL **tls)
{
    if (*tls && SSL_is_init_finished(*tls))
        SSL_shutdown(*tls);
    SSL_free(TAKE(*tls));
}
