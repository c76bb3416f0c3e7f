#include "registry/reference.h"

#include <ctype.h>
#include <stdio.h>

#include "base/text.h"
#include "config/settings.h"
#include "http/request.h"
#include "oci/manifest.h"
#include "policy/address.h"
#include "policy/name.h"

#define LOWER "abcdefghijklmnopqrstuvwxyz0123456789"
#define WORD LOWER "ABCDEFGHIJKLMNOPQRSTUVWXYZ_"

bool registry_is_public(const char *host)
{
    return text_equal(host, PUBLIC_REGISTRY);
}

static bool take_host(const char *text, char out[REPOSITORY_SIZE])
{
    struct url url;
    struct error ignored;
    char name[HOST_NAME_SIZE];
    if (url_parse(PATH("https://%s", text), &url, &ignored) < 0 ||
        !(address_parse(url.host, &(struct address){0}) ||
          name_normalise(bytes_of_text(url.host), name)) ||
        !text_copy(out, REPOSITORY_SIZE, text))
        return false;
    for (char *c = out; *c; c++)
        *c = (char)tolower(*c);
    if (text_equal(out, "index." PUBLIC_REGISTRY) || text_equal(out, "registry-1." PUBLIC_REGISTRY))
        text_copy(out, REPOSITORY_SIZE, PUBLIC_REGISTRY);
    return true;
}

/* Runs of letters and digits, joined by one of / . _ __ or by hyphens. */
static bool is_path(const char *text)
{
    for (size_t len; (len = strspn(text, LOWER)) > 0;) {
        text += len;
        if (!*text)
            return true;
        text += text_after(text, "__") ? 2 : strchr("/._", *text) ? 1 : strspn(text, "-");
    }
    return false;
}

int registry_parse(const char *text, struct registry *ret, struct error *err)
{
    struct registry registry = {.is_plain = text_after(text, "http://")};
    const char *rest = text_after(text, registry.is_plain ? "http://" : "https://");
    char copy[REPOSITORY_SIZE], *path = copy;
    bool fits = TEXT_COPY(copy, rest ? rest : text);
    if (*copy && copy[strlen(copy) - 1] == '/')
        copy[strlen(copy) - 1] = '\0';
    /* Nothing of it is quoted, since someone may have put a password there. */
    if (!fits || !take_host(strsep(&path, "/"), registry.host) || (path && !is_path(path)))
        return fail_input(err, "a registry must be like [http://]host[:port][/path]");
    if (path)
        snprintf(registry.prefix, sizeof registry.prefix, "%s/", path);
    *ret = registry;
    return 0;
}

static bool begins_with_host(const char *name)
{
    size_t len = strcspn(name, "/");
    return name[len] && (strcspn(name, ".:") < len || text_after(name, "localhost/"));
}

static void shorten(struct reference *reference, const struct registry *usual)
{
    const char *path = reference->path;
    const char *below = text_after(path, usual->prefix);
    if (text_equal(reference->host, usual->host) && below && !begins_with_host(below)) {
        *reference->host = '\0';
        path = below;
    }
    const char *official = text_after(path, "library/");
    if (official && !strchr(official, '/') && registry_is_public(reference_host(reference, usual)))
        path = official;
    memmove(reference->path, path, strlen(path) + 1);
}

/* Returns what is wrong with it, or NULL. */
static const char *take_parts(char *name, struct reference *ret)
{
    char *digest = name;
    strsep(&digest, "@");
    char *slash = strrchr(name, '/'), *tag = slash ? slash : name;
    strsep(&tag, ":");
    if (strlen(name) >= REPOSITORY_SIZE)
        return "the name has over 255 characters";
    if (begins_with_host(name) && !take_host(strsep(&name, "/"), ret->host))
        return "it does not begin with a valid host and port";
    if (!is_path(name))
        return "the name must be lower-case letters and digits, joined by / . _ or -";
    if (tag && (!strspn(tag, WORD) || tag[strspn(tag, WORD ".-")] || !TEXT_COPY(ret->tag, tag)))
        return "the tag must be 1 to 128 letters, digits and _ . -";
    if (digest && !oci_digest_parse(digest, &ret->digest))
        return "the digest must be sha256: and 64 hexadecimal digits";
    TEXT_COPY(ret->path, name);
    if (digest || !tag)
        TEXT_COPY(ret->tag, digest ? "" : "latest");
    return NULL;
}

int reference_parse(const char *text, const struct registry *usual, struct reference *ret,
                    struct error *err)
{
    const char *at = strchr(text, '@');
    if (strstr(text, "://") || (at && strchr(at, '/')))
        return fail_input(err, "an image is named like host/path:tag, with no scheme or password");
    struct reference reference = {0};
    auto_free char *copy = must(strdup(text));
    const char *fault = take_parts(copy, &reference);
    if (fault)
        return fail_input(err, "\"%.300s\" does not name an image: %s", text, fault);
    shorten(&reference, usual);
    *ret = reference;
    return 0;
}

static const char *repository_format(const struct reference *reference,
                                     char out[REFERENCE_TEXT_SIZE])
{
    snprintf(out, REFERENCE_TEXT_SIZE, "%s%s%s", reference->host, *reference->host ? "/" : "",
             reference->path);
    return out;
}

const char *reference_format(const struct reference *reference, char out[REFERENCE_TEXT_SIZE])
{
    size_t len = strlen(repository_format(reference, out));
    snprintf(out + len, REFERENCE_TEXT_SIZE - len, "%s%s", *reference->tag ? ":" : "@sha256:",
             *reference->tag ? reference->tag : reference->digest.hex);
    return out;
}
