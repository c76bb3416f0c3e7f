/* SHA-256 in pieces. */
#pragma once

#include <openssl/types.h>

#include "base/crypto.h"

struct hash {
    EVP_MD_CTX *context;
};

void hash_free(struct hash *hash);
#define auto_hash CLEANUP(hash_free) struct hash

struct hash hash_begin(void);
void hash_add(struct hash *hash, struct bytes data);
struct digest hash_end(struct hash *hash);

/* A checksum that does not depend on which of the file's zeros are holes. Fails with errno. */
int checksum_file(int fd, struct digest *ret);

/* Stored checksums depend on it. */
#define CHECKSUM_BLOCK (64 * KIB)

/* The same for a file that passes by: its blocks in order, of which holes may be left out. */
void checksum_add(struct hash *hash, off_t at, struct bytes block);
struct digest checksum_end(struct hash *hash, off_t size);
