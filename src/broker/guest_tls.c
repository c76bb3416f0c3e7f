#include "broker/guest_tls.h"

#include <openssl/pem.h>
#include <openssl/ssl.h>

#include "base/crypto.h"
#include "base/text.h"
#include "broker/certificate.h"
#include "broker/recent.h"
#include "policy/name.h"

struct guest_tls {
    X509 *authority;
    EVP_PKEY *authority_key;
    EVP_PKEY *key; /* of every leaf */
    SSL_CTX *context;
    struct recent leaves;
};

static void *share_leaf(void *leaf)
{
    X509_up_ref(leaf);
    return leaf;
}

static void drop_leaf(void *leaf)
{
    X509_free(leaf);
}

/* The gateway chose the rules by its own reading of the hello, so OpenSSL's must be the same. */
static int check_name(SSL *tls, int *ret_alert, void *unused)
{
    const char *asked = SSL_get_servername(tls, TLSEXT_NAMETYPE_host_name);
    char name[HOST_NAME_SIZE];
    if (asked && name_normalise(bytes_of_text(asked), name) &&
        text_equal(name, SSL_get_app_data(tls)))
        return SSL_TLSEXT_ERR_OK;
    *ret_alert = SSL_AD_UNRECOGNIZED_NAME;
    return SSL_TLSEXT_ERR_ALERT_FATAL;
}

static int choose_protocol(SSL *tls, const uint8_t **ret, uint8_t *ret_len, const uint8_t *offered,
                           unsigned offered_len, void *unused)
{
    static const uint8_t ours[] = "\2h2\10http/1.1\10http/1.0";
    /* HTTP/2 forbids TLS 1.2's older ciphers, and a client may hang up on one. */
    const SSL_CIPHER *cipher = SSL_get_pending_cipher(tls);
    unsigned skip = cipher && !SSL_CIPHER_is_aead(cipher) ? 1 + ours[0] : 0;
    return SSL_select_next_proto((uint8_t **)ret, ret_len, ours + skip, sizeof(ours) - 1 - skip,
                                 offered, offered_len) == OPENSSL_NPN_NEGOTIATED
               ? SSL_TLSEXT_ERR_OK
               : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static bool read_authority(struct guest_tls *tls, const json_t *authority)
{
    BIO *pem = must(BIO_new_mem_buf(json_text_at(authority, "certificate"), -1));
    tls->authority = PEM_read_bio_X509(pem, NULL, NULL, "");
    BIO_free(pem);
    pem = must(BIO_new_mem_buf(json_text_at(authority, "key"), -1));
    tls->authority_key = PEM_read_bio_PrivateKey(pem, NULL, NULL, "");
    BIO_free(pem);
    return tls->authority && tls->authority_key;
}

struct guest_tls *guest_tls_new(const json_t *authority)
{
    CLEANUP(guest_tls_free) struct guest_tls *tls = NEW(struct guest_tls);
    recent_init(&tls->leaves, share_leaf, drop_leaf);
    if (!read_authority(tls, authority))
        return NULL;
    tls->key = certificate_key_generate();
    tls->context = must(SSL_CTX_new(TLS_server_method()));
    SSL_CTX_set_mode(tls->context, SSL_MODE_NO_AUTO_CHAIN);
    /* Sessions live in tickets, so a guest cannot make us hold any. */
    SSL_CTX_set_session_cache_mode(tls->context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(tls->context, 1);
    SSL_CTX_set_tlsext_servername_callback(tls->context, check_name);
    SSL_CTX_set_alpn_select_cb(tls->context, choose_protocol, NULL);
    return TAKE(tls);
}

void guest_tls_free(struct guest_tls **pointer)
{
    struct guest_tls *tls = TAKE(*pointer);
    if (!tls)
        return;
    recent_free(&tls->leaves);
    SSL_CTX_free(tls->context);
    EVP_PKEY_free(tls->key);
    EVP_PKEY_free(tls->authority_key);
    X509_free(tls->authority);
    free(tls);
}

static X509 *leaf_for(struct guest_tls *tls, const char *name)
{
    X509 *leaf = recent_get(&tls->leaves, name);
    if (!leaf && (leaf = certificate_for_name(name, tls->key, tls->authority, tls->authority_key)))
        recent_put(&tls->leaves, name, leaf);
    return leaf;
}

SSL *guest_tls_begin(struct guest_tls *tls, const char *name)
{
    X509 *leaf = leaf_for(tls, name);
    SSL *connection = must(SSL_new(tls->context));
    SSL_set_accept_state(connection);
    SSL_set_app_data(connection, name);
    /* A session is resumed only within its context, so never under another name. */
    struct digest context = digest_of(bytes_of_text(name));
    if (!leaf || SSL_use_cert_and_key(connection, leaf, tls->key, NULL, 1) != 1 ||
        !SSL_set_session_id_context(connection, (uint8_t *)context.hex, SSL_MAX_SID_CTX_LENGTH))
        SSL_free(TAKE(connection));
    X509_free(leaf);
    return connection;
}
