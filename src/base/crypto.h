#pragma once

#include "base/buf.h"

#define KEY_SIZE 32

/* A SHA-256 in hexadecimal. */
struct digest {
    char hex[65];
};

struct digest digest_of(struct bytes data);
int digest_of_file(const char *path, struct digest *ret);

void random_fill(void *out, size_t len);

/* Room for an id: a short prefix, then ID_DIGITS random hexadecimal digits. */
#define ID_SIZE 48
#define ID_DIGITS 32

void id_generate(const char *prefix, char out[ID_SIZE]);
bool id_is_valid(const char *prefix, const char *id);

/* AES-256-GCM. `context` binds a secret to its owner, so that it cannot be moved to another. */
void secret_seal(const uint8_t key[KEY_SIZE], const char *context, struct bytes plain,
                 struct buf *out);
bool secret_open(const uint8_t key[KEY_SIZE], const char *context, struct bytes sealed,
                 struct buf *out);
