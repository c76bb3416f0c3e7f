#include "firewall/signer.h"

#include <openssl/core_names.h>
#include <openssl/pem.h>

#include "access/projects.h"
#include "base/encoding.h"
#include "core/secrets.h"

#define KEY_BITS 2048

static json_t *public_number(const EVP_PKEY *key, const char *name)
{
    BIGNUM *number = NULL;
    EVP_PKEY_get_bn_param(key, name, &number);
    uint8_t digits[KEY_BITS / CHAR_BIT];
    int len = BN_bn2bin(must(number), digits);
    BN_free(number);
    auto_buf text = {0};
    base64url_encode(bytes_of(digits, (size_t)len), &text);
    return json_string(text.data);
}

static json_t *private_pem(const EVP_PKEY *key)
{
    BIO *out = must(BIO_new(BIO_s_mem()));
    PEM_write_bio_PrivateKey(out, key, NULL, NULL, 0, NULL, NULL);
    char *text;
    long len = BIO_get_mem_data(out, &text);
    json_t *pem = json_stringn(text, (size_t)len);
    BIO_free(out);
    return pem;
}

static int generate(struct core *core, struct signing_key *ret, struct error *err)
{
    EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "RSA", (size_t)KEY_BITS);
    if (!key)
        return fail_internal(err, "OpenSSL cannot make an RSA key");
    id_generate("key_", ret->id);
    ret->created_at = epoch_ms();
    auto_json *private = JSON("{so}", "key", private_pem(key));
    auto_json *public = JSON("{ss ss ss ss so so}", "kty", "RSA", "use", "sig", "alg", "RS256",
                             "kid", ret->id, "n", public_number(key, OSSL_PKEY_PARAM_RSA_N), "e",
                             public_number(key, OSSL_PKEY_PARAM_RSA_E));
    EVP_PKEY_free(key);
    secrets_seal(core, ret->id, private, &ret->sealed_key);
    row_set_json(&ret->public_key, public);
    auto_db db = store_begin(core->store, err);
    /* Another node may have been faster. */
    int found = db ? db_get(db, &signing_key_table, "", DB_NO_ARGS, ret, err) : -1;
    if (found != 0)
        return MIN(found, 0);
    return db_insert(db, &signing_key_table, ret, err) < 0 ? -1 : db_commit(db, err);
}

static int find_or_generate(struct core *core, struct signing_key *ret, struct error *err)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    HOLD(&lock);
    auto_db db = store_read(core->store);
    int found = db_get(db, &signing_key_table, "", DB_NO_ARGS, ret, err);
    db_release(&db);
    return found == 0 ? generate(core, ret, err) : MIN(found, 0);
}

json_t *signer_for(struct core *core, const struct sandbox *sandbox, struct error *err)
{
    auto_signing_key key = {0};
    if (find_or_generate(core, &key, err) < 0)
        return NULL;
    auto_project project = {0};
    auto_db db = store_read(core->store);
    json_t *signer = project_find(db, sandbox->project_id, &project, err) < 0
                         ? NULL
                         : secrets_open(core, key.id, key.sealed_key, err);
    if (!signer)
        return NULL;
    json_put_text(signer, "keyId", key.id);
    json_object_set_new(signer, "claims",
                        JSON("{ss ss ss ss ss}", "iss", core->url, "team_id", project.team_id,
                             "project_id", sandbox->project_id, "sandbox_id", sandbox->id,
                             "sandbox_name", sandbox->name));
    return signer;
}

json_t *signer_public_key(struct core *core, struct error *err)
{
    auto_signing_key key = {0};
    return find_or_generate(core, &key, err) < 0 ? NULL : must(row_json(key.public_key));
}
