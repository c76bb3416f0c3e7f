#include "registry/location.h"

#include <ctype.h>
#include <strings.h>

#include "base/file.h"
#include "base/text.h"
#include "policy/address.h"

void location_free(struct location *location)
{
    buf_free(&location->path);
}

bool origin_is_loopback(const struct url *origin)
{
    struct address address;
    uint32_t ipv4;
    if (!address_parse(origin->host, &address))
        return strcasecmp(origin->host, "localhost") == 0;
    return address_to_ipv4(address, &ipv4) ? ipv4 >> 24 == 127
                                           : text_equal(ADDRESS_TEXT(address), "::1");
}

bool origins_are_equal(const struct url *a, const struct url *b)
{
    return a->secure == b->secure && a->port == b->port && strcasecmp(a->host, b->host) == 0;
}

/* Appends a path and its query, with the path's "." and ".." resolved. */
static void add_without_dots(const char *path, struct buf *out)
{
    size_t root = out->len;
    while (*path == '/') {
        size_t len = 1 + strcspn(path + 1, "/?");
        bool is_dots = (len == 2 || len == 3) && strspn(path + 1, ".") == len - 1;
        const char *slash = memrchr(out->data + root, '/', out->len - root);
        if (is_dots && len == 3 && slash)
            out->len = (size_t)(slash - out->data);
        buf_add(out, path, !is_dots ? len : path[len] != '/');
        path += len;
    }
    buf_add_text(out, path);
}

/* RFC 3986, section 5.2. But a URL with a host keeps its path as it is: that may be signed. */
static void make_absolute(const struct location *base, const char *text, struct buf *out)
{
    int len = (int)strcspn(text, "#"), scheme_len = (int)strcspn(text, ":/?#");
    if (!base || text[scheme_len] == ':') {
        buf_add(out, text, (size_t)len);
        for (int i = 0; i < scheme_len; i++)
            out->data[i] = (char)tolower((unsigned char)text[i]);
        return;
    }
    buf_add_text(out, base->origin.secure ? "https:" : "http:");
    if (text_after(text, "//")) {
        buf_add(out, text, (size_t)len);
        return;
    }
    const char *path = buf_text(&base->path);
    size_t kept = len == 0 ? strlen(path) : *text == '/' ? 0 : strcspn(path, "?");
    while (len > 0 && *text != '?' && kept > 0 && path[kept - 1] != '/')
        kept--;
    auto_buf merged = {0};
    buf_printf(&merged, "%.*s%.*s", (int)kept, path, len, text);
    buf_printf(out, "//%s", base->origin.authority);
    add_without_dots(buf_text(&merged), out);
}

int location_parse(const struct location *base, const char *text, bool allows_plain,
                   struct location *ret, struct error *err)
{
    auto_buf whole = {0};
    make_absolute(base, text, &whole);
    const char *host = strstr(buf_text(&whole), "//");
    const char *path = host ? host + 2 + strcspn(host + 2, "/?") : whole.data;
    struct url origin;
    bool is_valid =
        url_parse(PATH("%.*s", (int)(path - whole.data), whole.data), &origin, err) == 0;
    for (const char *c = path; is_valid && *c; c++)
        is_valid = *c > ' ' && *c < 0x7f;
    /* It is not quoted, since it may be signed. */
    if (!is_valid)
        return fail_pull(err, "the registry points to a malformed URL");
    if (base && !origin.secure && !allows_plain &&
        !(origin_is_loopback(&base->origin) && origin_is_loopback(&origin)))
        return fail_pull(err, "%s points to %s in plain HTTP", base->origin.authority,
                         origin.authority);
    ret->origin = origin;
    buf_clear(&ret->path);
    buf_printf(&ret->path, "%s%s", *path == '/' ? "" : "/", path);
    return 0;
}
