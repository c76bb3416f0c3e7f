#include "broker/authority.h"

#include <openssl/pem.h>

#include "broker/certificate.h"

/* Moves what was written to `pem` into the object. */
static void put_pem(json_t *object, const char *member, BIO *pem)
{
    char *text;
    long len = BIO_get_mem_data(pem, &text);
    json_object_set_new(object, member, must(json_stringn(text, (size_t)len)));
    (void)BIO_reset(pem);
}

json_t *authority_generate(void)
{
    EVP_PKEY *key = certificate_key_generate();
    X509 *certificate = certificate_for_authority(key);
    BIO *pem = must(BIO_new(BIO_s_mem()));
    json_t *authority = JSON("{}");

    if (!PEM_write_bio_PrivateKey(pem, key, NULL, NULL, 0, NULL, NULL))
        abort();
    put_pem(authority, "key", pem);
    if (!PEM_write_bio_X509(pem, certificate))
        abort();
    put_pem(authority, "certificate", pem);

    BIO_free(pem);
    X509_free(certificate);
    EVP_PKEY_free(key);
    return authority;
}
