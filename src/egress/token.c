#include "egress/token.h"

#include <openssl/pem.h>

#include "base/clock.h"
#include "base/encoding.h"

#define LIFE_SECONDS 600

static void add_part(struct buf *out, json_t *value)
{
    auto_buf text = {0};
    json_append(value, &text);
    json_decref(value);
    base64url_encode(buf_bytes(&text), out);
}

static bool sign(const char *key_pem, struct bytes message, struct buf *out)
{
    BIO *source = must(BIO_new_mem_buf(key_pem, -1));
    EVP_PKEY *key = PEM_read_bio_PrivateKey(source, NULL, NULL, "");
    EVP_MD_CTX *context = must(EVP_MD_CTX_new());
    size_t len = key ? (size_t)EVP_PKEY_get_size(key) : 0;
    bool done = key && EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, key) == 1 &&
                EVP_DigestSign(context, (uint8_t *)buf_reserve(out, len), &len, message.at,
                               message.len) == 1;
    if (done)
        buf_grew(out, len);
    EVP_MD_CTX_free(context);
    EVP_PKEY_free(key);
    BIO_free(source);
    return done;
}

int token_sign(const json_t *signer, const char *forward_url, struct buf *out, struct error *err)
{
    size_t audience_len = strlen(forward_url);
    while (audience_len > 0 && forward_url[audience_len - 1] == '/')
        audience_len--;
    json_int_t now = epoch_ms() / 1000;
    json_t *claims = JSON("{ss% sI sI}", "aud", forward_url, audience_len, "iat", now, "exp",
                          now + LIFE_SECONDS);
    json_object_update(claims, json_object_get(signer, "claims"));

    auto_buf token = {0};
    auto_buf signature = {0};
    add_part(&token, JSON("{ss ss ss}", "alg", "RS256", "typ", "JWT", "kid",
                          json_text_at(signer, "keyId")));
    buf_add_text(&token, ".");
    add_part(&token, claims);
    if (!sign(json_text_at(signer, "key"), buf_bytes(&token), &signature))
        return fail_internal(err, "the key for forwarded requests cannot sign");
    buf_printf(out, "%s.", token.data);
    base64url_encode(buf_bytes(&signature), out);
    return 0;
}
