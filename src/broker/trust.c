#include "broker/trust.h"

#include <openssl/pem.h>
#include <openssl/ssl.h>

#include "base/text.h"
#include "base/thread.h"

#define BUNDLE_MAX (16 * MIB)
#define READ_SIZE (64 * KIB)

struct anchor {
    X509_NAME *subject;
    uint8_t *der; /* NULL once it is in the store */
    long der_len;
};

struct trust {
    pthread_mutex_t mutex;
    struct anchor *anchors;
    size_t count;
};

/* Moves to the content of the DER element at `*at`, and returns its length or -1. */
static long enter_element(const uint8_t **at, const uint8_t *end, int *ret_class)
{
    long len;
    int tag;
    return ASN1_get_object(at, &len, &tag, ret_class, end - *at) & 0x80 ? -1 : len;
}

static X509_NAME *subject_of(const uint8_t *at, long der_len)
{
    const uint8_t *end = at + der_len;
    int class;
    /* Into the certificate, and then into its signed part. */
    for (int depth = 0; depth < 2; depth++)
        if (enter_element(&at, end, &class) < 0)
            return NULL;
    /* Past the serial number, algorithm, issuer and validity, and a tagged version if any. */
    for (int passed = 0; passed < 4; passed += class == V_ASN1_UNIVERSAL) {
        long len = enter_element(&at, end, &class);
        if (len < 0)
            return NULL;
        at += len;
    }
    return d2i_X509_NAME(NULL, &at, end - at);
}

static void index_bundle(struct trust *trust, int fd)
{
    auto_buf text = {0};
    for (ssize_t n = 1; n > 0 && text.len < BUNDLE_MAX; buf_grew(&text, (size_t)MAX(n, 0)))
        n = pread(fd, buf_reserve(&text, READ_SIZE), READ_SIZE, (off_t)text.len);

    BIO *pem = must(BIO_new_mem_buf(text.data, (int)text.len));
    char *label, *header;
    for (struct anchor it = {0}; PEM_read_bio(pem, &label, &header, &it.der, &it.der_len);) {
        if ((text_equal(label, PEM_STRING_X509) || text_equal(label, PEM_STRING_X509_TRUSTED)) &&
            (it.subject = subject_of(it.der, it.der_len))) {
            trust->anchors = must(reallocarray(trust->anchors, trust->count + 1, sizeof(it)));
            trust->anchors[trust->count++] = it;
        } else {
            OPENSSL_free(it.der);
        }
        OPENSSL_free(label);
        OPENSSL_free(header);
    }
    BIO_free(pem);
}

struct trust *trust_load(const int *fds, size_t count)
{
    struct trust *trust = NEW(struct trust);
    pthread_mutex_init(&trust->mutex, NULL);
    for (size_t i = 0; i < count; i++)
        index_bundle(trust, fds[i]);
    return trust;
}

void trust_free(struct trust **pointer)
{
    struct trust *trust = TAKE(*pointer);
    if (!trust)
        return;
    for (size_t i = 0; i < trust->count; i++) {
        X509_NAME_free(trust->anchors[i].subject);
        OPENSSL_free(trust->anchors[i].der);
    }
    free(trust->anchors);
    free(trust);
}

/* Puts the anchors of that name in the store, with their own issuers. */
static void admit(struct trust *trust, X509_STORE *store, const X509_NAME *name)
{
    for (struct anchor *it = trust->anchors; it < trust->anchors + trust->count; it++) {
        if (!it->der || X509_NAME_cmp(it->subject, name) != 0)
            continue;
        X509 *certificate = d2i_X509_AUX(NULL, &(const uint8_t *){it->der}, it->der_len);
        OPENSSL_free(TAKE(it->der));
        if (certificate && X509_STORE_add_cert(store, certificate))
            admit(trust, store, X509_get_issuer_name(certificate));
        X509_free(certificate);
    }
}

static void admit_issuers(struct trust *trust, X509_STORE_CTX *verification)
{
    HOLD(&trust->mutex);
    /* What the peer sent, its own certificate included. */
    STACK_OF(X509) *chain = X509_STORE_CTX_get0_untrusted(verification);
    for (int i = 0; i < sk_X509_num(chain) && trust->count > 0; i++)
        admit(trust, X509_STORE_CTX_get0_store(verification),
              X509_get_issuer_name(sk_X509_value(chain, i)));
}

static int verify(X509_STORE_CTX *verification, void *trust)
{
    admit_issuers(trust, verification);
    return X509_verify_cert(verification) > 0;
}

void trust_enforce(struct trust *trust, SSL_CTX *context)
{
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_cert_verify_callback(context, verify, trust);
}
