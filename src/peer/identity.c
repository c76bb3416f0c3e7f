#include "peer/identity.h"

#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/kdf.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "http/tls.h"

/* Nodes of all releases must agree on these two. */
#define KEY_PURPOSE "sandlot node authority"
#define AUTHORITY_NAME "Sandlot cluster"

#define SEED_SIZE 32

static void key_drop(EVP_PKEY **key)
{
    EVP_PKEY_free(*key);
}

static void certificate_drop(X509 **certificate)
{
    X509_free(*certificate);
}

static EVP_PKEY *derive_authority_key(const uint8_t key[KEY_SIZE])
{
    const OSSL_PARAM inputs[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, (char *)"SHA256", 0),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_KEY, (void *)key, KEY_SIZE),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_INFO, (void *)KEY_PURPOSE,
                                          strlen(KEY_PURPOSE)),
        OSSL_PARAM_construct_end(),
    };
    uint8_t seed[SEED_SIZE];
    EVP_KDF *hkdf = EVP_KDF_fetch(NULL, OSSL_KDF_NAME_HKDF, NULL);
    EVP_KDF_CTX *context = EVP_KDF_CTX_new(hkdf);
    EVP_PKEY *derived =
        context && EVP_KDF_derive(context, seed, sizeof seed, inputs) == 1
            ? EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, seed, sizeof seed)
            : NULL;
    OPENSSL_cleanse(seed, sizeof seed);
    EVP_KDF_CTX_free(context);
    EVP_KDF_free(hkdf);
    return derived;
}

static bool set_name(X509_NAME *name, const char *text)
{
    return X509_NAME_add_entry_by_NID(name, NID_commonName, MBSTRING_ASC, (const uint8_t *)text, -1,
                                      -1, 0);
}

static X509 *certify(const char *name, EVP_PKEY *key, EVP_PKEY *authority_key)
{
    uint64_t serial;
    random_fill(&serial, sizeof serial);
    CLEANUP(certificate_drop) X509 *certificate = must(X509_new());
    BASIC_CONSTRAINTS constraints = {.ca = key == authority_key ? 0xff : 0};
    bool good = key && authority_key && X509_set_version(certificate, X509_VERSION_3) &&
                ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1) &&
                ASN1_TIME_set(X509_getm_notBefore(certificate), 0) &&
                /* RFC 5280 sets this date aside for one that never expires. */
                ASN1_TIME_set_string(X509_getm_notAfter(certificate), "99991231235959Z") &&
                set_name(X509_get_subject_name(certificate), name) &&
                set_name(X509_get_issuer_name(certificate), AUTHORITY_NAME) &&
                X509_set_pubkey(certificate, key) &&
                X509_add1_ext_i2d(certificate, NID_basic_constraints, &constraints, 1, 0) == 1 &&
                X509_sign(certificate, authority_key, NULL) > 0;
    return good ? TAKE(certificate) : NULL;
}

static SSL_CTX *context_new(void)
{
    SSL_CTX *context = must(SSL_CTX_new(TLS_method()));
    SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    SSL_CTX_set_verify_depth(context, 0);
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_NO_CHECK_TIME);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_read_ahead(context, 1);
    /* Unlike on the API's listener, an end without close_notify is an error: the node has died. */
    SSL_CTX_clear_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_NO_AUTO_CHAIN);
    return context;
}

SSL_CTX *identity_context(const uint8_t key[KEY_SIZE], const char *node_id, struct error *err)
{
    CLEANUP(key_drop) EVP_PKEY *authority_key = derive_authority_key(key);
    CLEANUP(key_drop) EVP_PKEY *own_key = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
    CLEANUP(certificate_drop)
    X509 *authority = certify(AUTHORITY_NAME, authority_key, authority_key);
    CLEANUP(certificate_drop) X509 *own = certify(node_id, own_key, authority_key);
    auto_tls_context context = context_new();
    if (authority && own && X509_STORE_add_cert(SSL_CTX_get_cert_store(context), authority) == 1 &&
        SSL_CTX_use_cert_and_key(context, own, own_key, NULL, 1) == 1)
        return TAKE(context);
    error_set(err, 500, "internal", "make this node's certificate: %s",
              ERR_error_string(ERR_get_error(), (char[256]){0}));
    return NULL;
}

void identity_of_peer(const SSL *tls, char ret[ID_SIZE])
{
    const X509 *certificate = SSL_get0_peer_certificate(tls);
    if (!certificate || X509_NAME_get_text_by_NID(X509_get_subject_name(certificate),
                                                  NID_commonName, ret, ID_SIZE) < 0)
        *ret = '\0';
}
