#include "dump_trust.h"

#include "base/text.h"

#define PEM_BEGIN "-----BEGIN CERTIFICATE-----"
#define PEM_END "-----END CERTIFICATE-----"
/* How broker/certificate.c begins an authority's common name. */
#define AUTHORITY_NAME "Sandbox CA "

static bool names_our_certificate(const char *path)
{
    const char *name = basename(path);
    return text_after(name, "vercel-proxy-ca.") || text_after(name, "sandlot-extra-ca.");
}

bool is_identity_file(const char *path, const char *target)
{
    static const char *const files[] = {"etc/hostname", "etc/hosts", "etc/machine-id",
                                        "etc/resolv.conf"};
    for (size_t i = 0; i < ARRAY_LEN(files); i++)
        if (text_equal(path, files[i]))
            return true;
    return may_hold_trust(path) && (names_our_certificate(path) || names_our_certificate(target));
}

bool may_hold_trust(const char *path)
{
    static const char *const folders[] = {"etc/ssl/", "etc/pki/", "etc/ca-certificates/",
                                          "var/lib/ca-certificates/",
                                          "usr/local/share/ca-certificates/"};
    for (size_t i = 0; i < ARRAY_LEN(folders); i++)
        if (text_after(path, folders[i]))
            return true;
    return false;
}

/* Passes over whatever is not base64, as line ends and padding are. */
static bool is_authority(const char *body, const char *end)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    auto_buf der = {0};
    uint32_t bits = 0;
    for (int count = 0; body < end; body++) {
        const char *digit = memchr(digits, *body, sizeof digits - 1);
        if (!digit)
            continue;
        bits = bits << 6 | (uint32_t)(digit - digits);
        count += 6;
        if (count >= 8) {
            count -= 8;
            buf_add_uint(&der, 1, bits >> count & 0xff);
        }
    }
    return memmem(buf_text(&der), der.len, AUTHORITY_NAME, strlen(AUTHORITY_NAME));
}

static const char *find(const char *from, const char *end, const char *text)
{
    return from ? memmem(from, (size_t)(end - from), text, strlen(text)) : NULL;
}

void remove_authorities(struct buf *content)
{
    struct buf kept = {0};
    const char *at = buf_text(content), *end = at + content->len;
    for (;;) {
        const char *begin = find(at, end, PEM_BEGIN), *last = find(begin, end, PEM_END);
        if (!last)
            break;
        const char *next = last + strlen(PEM_END);
        next += *next == '\n';
        buf_add(&kept, at,
                (size_t)((is_authority(begin + strlen(PEM_BEGIN), last) ? begin : next) - at));
        at = next;
    }
    buf_add(&kept, at, (size_t)(end - at));
    buf_free(content);
    *content = kept;
}
