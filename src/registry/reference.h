/* How images and registries are named: [host[:port]/]path[:tag][@sha256:digest]. No I/O. */
#pragma once

#include "base/crypto.h"
#include "base/error.h"

/* Room for a repository with its host, and for that with a tag or a digest. */
#define REPOSITORY_SIZE 256
#define REFERENCE_TEXT_SIZE 400

struct registry {
    char host[REPOSITORY_SIZE];   /* in lower case, with its port */
    char prefix[REPOSITORY_SIZE]; /* of the paths of short names; empty, or ending in a slash */
    bool is_plain;                /* written with http:// */
};

/* [http[s]://]host[:port][/path] */
int registry_parse(const char *text, struct registry *ret, struct error *err);

bool registry_is_public(const char *host);

/*
 * One image has one spelling: what is in the default registry has no host, nor the "library/" that
 * a name of one part implies, and a digest makes a tag needless.
 */
struct reference {
    char host[REPOSITORY_SIZE]; /* empty for a short name */
    char path[REPOSITORY_SIZE];
    char tag[129];        /* empty if there is a digest */
    struct digest digest; /* or empty */
};

int reference_parse(const char *text, const struct registry *usual, struct reference *ret,
                    struct error *err);

/* It lives until the end of the enclosing block. */
#define REFERENCE_TEXT(reference) reference_format(reference, (char[REFERENCE_TEXT_SIZE]){0})

const char *reference_format(const struct reference *reference, char out[REFERENCE_TEXT_SIZE]);

static inline const char *reference_host(const struct reference *reference,
                                         const struct registry *usual)
{
    return *reference->host ? reference->host : usual->host;
}
