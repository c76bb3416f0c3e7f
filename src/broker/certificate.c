#include "broker/certificate.h"

#include <openssl/x509v3.h>

#include "base/crypto.h"

#define AUTHORITY_DAYS (20 * 365 + 5)
#define LEAF_DAYS 365

struct extension {
    int id;
    const char *value;
};

EVP_PKEY *certificate_key_generate(void)
{
    return must(EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256"));
}

static bool name_add(X509_NAME *name, const char *field, const char *value)
{
    return X509_NAME_add_entry_by_txt(name, field, MBSTRING_ASC, (const uint8_t *)value, -1, -1, 0);
}

/* Valid from a day ago, since a guest's clock may lag. */
static X509 *draft(EVP_PKEY *key, const char *common_name, int days)
{
    uint64_t serial;
    random_fill(&serial, sizeof(serial));
    X509 *certificate = must(X509_new());
    X509_NAME *subject = X509_get_subject_name(certificate);
    if (!X509_set_version(certificate, X509_VERSION_3) ||
        !ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1) ||
        !X509_time_adj_ex(X509_getm_notBefore(certificate), -1, 0, NULL) ||
        !X509_time_adj_ex(X509_getm_notAfter(certificate), days, 0, NULL) ||
        !X509_set_pubkey(certificate, key) || !name_add(subject, "O", "Sandlot") ||
        (strlen(common_name) <= ub_common_name && !name_add(subject, "CN", common_name)))
        abort();
    return certificate;
}

/* Frees the certificate if it fails. */
static X509 *sign(X509 *certificate, const struct extension *extensions, size_t count, X509 *issuer,
                  EVP_PKEY *issuer_key)
{
    X509V3_CTX context;
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    bool good = X509_set_issuer_name(certificate, X509_get_subject_name(issuer));
    for (size_t i = 0; good && i < count; i++) {
        X509_EXTENSION *extension =
            X509V3_EXT_nconf_nid(NULL, &context, extensions[i].id, extensions[i].value);
        good = extension && X509_add_ext(certificate, extension, -1);
        X509_EXTENSION_free(extension);
    }
    if (good && X509_sign(certificate, issuer_key, EVP_sha256()) > 0)
        return certificate;
    X509_free(certificate);
    return NULL;
}

X509 *certificate_for_authority(EVP_PKEY *key)
{
    static const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
        {NID_key_usage, "critical,keyCertSign,cRLSign"},
        {NID_subject_key_identifier, "hash"},
        {NID_authority_key_identifier, "keyid:always"},
    };
    /* Trust stores find an issuer by its subject, and a fork's disk may hold its parent's. */
    char common_name[ID_SIZE];
    id_generate("Sandbox CA ", common_name);
    X509 *certificate = draft(key, common_name, AUTHORITY_DAYS);
    return must(sign(certificate, extensions, ARRAY_LEN(extensions), certificate, key));
}

X509 *certificate_for_name(const char *name, EVP_PKEY *key, X509 *authority,
                           EVP_PKEY *authority_key)
{
    auto_buf alternative = {0};
    buf_printf(&alternative, "DNS:%s", name);
    const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:FALSE"},
        {NID_key_usage, "critical,digitalSignature"},
        {NID_ext_key_usage, "serverAuth"},
        {NID_subject_alt_name, alternative.data},
        {NID_subject_key_identifier, "hash"},
        {NID_authority_key_identifier, "keyid:always"},
    };
    return sign(draft(key, name, LEAF_DAYS), extensions, ARRAY_LEN(extensions), authority,
                authority_key);
}
