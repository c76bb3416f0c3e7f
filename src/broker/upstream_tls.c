#include "broker/upstream_tls.h"

#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "broker/recent.h"
#include "broker/trust.h"
#include "policy/address.h"
#include "policy/name.h"

struct upstream_tls {
    struct trust *trust;
    SSL_CTX *context;
    struct recent sessions;
};

/* A copy, since OpenSSL marks a session as spent when a connection has used it or was cut. */
static void *share_session(void *session)
{
    return must(SSL_SESSION_dup(session));
}

static void drop_session(void *session)
{
    SSL_SESSION_free(session);
}

/* Only a handshake that verified comes this far. */
static int keep_session(SSL *connection, SSL_SESSION *session)
{
    struct upstream_tls *tls = SSL_CTX_get_app_data(SSL_get_SSL_CTX(connection));
    const struct upstream_peer *peer = SSL_get_app_data(connection);
    recent_put(&tls->sessions, peer->address, session);
    return 0;
}

struct upstream_tls *upstream_tls_new(const int *trust_fds, size_t trust_count)
{
    struct upstream_tls *tls = NEW(struct upstream_tls);
    recent_init(&tls->sessions, share_session, drop_session);
    tls->trust = trust_load(trust_fds, trust_count);
    tls->context = must(SSL_CTX_new(TLS_client_method()));
    trust_enforce(tls->trust, tls->context);
    SSL_CTX_set_app_data(tls->context, tls);
    SSL_CTX_set_session_cache_mode(tls->context,
                                   SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
    SSL_CTX_sess_set_new_cb(tls->context, keep_session);
    return tls;
}

void upstream_tls_free(struct upstream_tls **pointer)
{
    struct upstream_tls *tls = TAKE(*pointer);
    if (!tls)
        return;
    recent_free(&tls->sessions);
    SSL_CTX_free(tls->context);
    trust_free(&tls->trust);
    free(tls);
}

static bool expect_host(SSL *connection, const char *host)
{
    struct address address;
    char name[HOST_NAME_SIZE];
    if (address_parse(host, &address))
        return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(connection), host) == 1;
    SSL_set_hostflags(connection, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return name_normalise(bytes_of_text(host), name) && SSL_set1_host(connection, name) == 1 &&
           SSL_set_tlsext_host_name(connection, name) == 1;
}

SSL *upstream_tls_begin(struct upstream_tls *tls, const struct upstream_peer *peer, bool offer_h2)
{
    const char *protocols = offer_h2 ? "\2h2\10http/1.1" : "\10http/1.1";
    SSL *connection = must(SSL_new(tls->context));
    SSL_set_connect_state(connection);
    SSL_set_app_data(connection, peer);
    SSL_SESSION *session = recent_get(&tls->sessions, peer->address);
    if (session)
        SSL_set_session(connection, session);
    SSL_SESSION_free(session);
    if (!expect_host(connection, peer->host) ||
        SSL_set_alpn_protos(connection, (const uint8_t *)protocols, (unsigned)strlen(protocols)) !=
            0)
        SSL_free(TAKE(connection));
    return connection;
}
