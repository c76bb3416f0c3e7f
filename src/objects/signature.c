#include "objects/signature.h"

#include <ctype.h>
#include <openssl/hmac.h>

#include "base/crypto.h"
#include "base/encoding.h"
#include "base/file.h"

#define ALGORITHM "AWS4-HMAC-SHA256"

struct mac {
    uint8_t bytes[32];
};

void query_add(struct buf *query, const char *name, const char *value)
{
    buf_printf(query, "%s%s=", query->len > 0 ? "&" : "", name);
    for (const unsigned char *c = (const unsigned char *)value; *c; c++) {
        if ((*c < 0x80 && isalnum(*c)) || strchr("-._~", *c))
            buf_add(query, c, 1);
        else
            buf_printf(query, "%%%02X", *c);
    }
}

static struct mac mac_of(struct bytes key, const char *text)
{
    struct mac mac;
    must(HMAC(EVP_sha256(), key.at, (int)key.len, (const uint8_t *)text, strlen(text), mac.bytes,
              NULL));
    return mac;
}

static struct digest sign(const char *secret, const char *day, const char *region, const char *text)
{
    struct mac mac = mac_of(bytes_of_text(PATH("AWS4%s", secret)), day);
    const char *const steps[] = {region, "s3", "aws4_request", text};
    for (size_t i = 0; i < ARRAY_LEN(steps); i++)
        mac = mac_of(bytes_of(mac.bytes, sizeof mac.bytes), steps[i]);
    struct digest signature;
    hex_encode(bytes_of(mac.bytes, sizeof mac.bytes), signature.hex);
    return signature;
}

void signature_add_headers(const struct signed_request *request,
                           const struct s3_credentials *credentials, struct buf *out)
{
    char day[sizeof "20000101"], moment[sizeof "20000101T000000Z"];
    struct tm utc;
    gmtime_r(&request->time, &utc);
    strftime(day, sizeof day, "%Y%m%d", &utc);
    strftime(moment, sizeof moment, "%Y%m%dT%H%M%SZ", &utc);
    struct digest payload = digest_of(request->body);

    /* In the order of their names, which all follow "host". */
    const struct {
        const char *name, *value;
    } headers[] = {
        {"range", request->range},
        {"x-amz-content-sha256", payload.hex},
        {"x-amz-date", moment},
        {"x-amz-security-token", *credentials->token ? credentials->token : NULL},
    };
    auto_buf canonical = {0};
    auto_buf names = {0};
    buf_printf(&canonical, "%s\n%s\n%s\nhost:%s\n", request->method, request->path, request->query,
               request->host);
    buf_add_text(&names, "host");
    for (size_t i = 0; i < ARRAY_LEN(headers); i++) {
        if (!headers[i].value)
            continue;
        buf_printf(&canonical, "%s:%s\n", headers[i].name, headers[i].value);
        buf_printf(&names, ";%s", headers[i].name);
        buf_printf(out, "%s: %s\r\n", headers[i].name, headers[i].value);
    }
    buf_printf(&canonical, "\n%s\n%s", names.data, payload.hex);

    const char *scope = PATH("%s/%s/s3/aws4_request", day, request->region);
    struct digest summary = digest_of(buf_bytes(&canonical));
    struct digest signature = sign(credentials->secret, day, request->region,
                                   PATH(ALGORITHM "\n%s\n%s\n%s", moment, scope, summary.hex));
    buf_printf(out,
               "Authorization: " ALGORITHM " Credential=%s/%s, SignedHeaders=%s, Signature=%s\r\n",
               credentials->id, scope, names.data, signature.hex);
}
