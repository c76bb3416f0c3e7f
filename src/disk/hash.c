#include "disk/hash.h"

#include <endian.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include "base/encoding.h"
#include "disk/sparse.h"

void hash_free(struct hash *hash)
{
    int saved = errno;
    EVP_MD_CTX_free(hash->context);
    errno = saved;
}

/* OpenSSL fails in these only when it is out of memory or broken. */
struct hash hash_begin(void)
{
    struct hash hash = {must(EVP_MD_CTX_new())};
    if (!EVP_DigestInit(hash.context, EVP_sha256()))
        abort();
    return hash;
}

void hash_add(struct hash *hash, struct bytes data)
{
    if (!EVP_DigestUpdate(hash->context, data.at, data.len))
        abort();
}

struct digest hash_end(struct hash *hash)
{
    uint8_t sum[SHA256_DIGEST_LENGTH];
    struct digest digest;
    if (!EVP_DigestFinal(hash->context, sum, NULL))
        abort();
    hex_encode(bytes_of(sum, sizeof sum), digest.hex);
    return digest;
}

static void add_number(struct hash *hash, off_t number)
{
    uint64_t encoded = htobe64((uint64_t)number);
    hash_add(hash, bytes_of(&encoded, sizeof encoded));
}

/* It hashes each block that is not all zeros, after its offset, and then the size. */
void checksum_add(struct hash *hash, off_t at, struct bytes block)
{
    if (bytes_are_zero(block))
        return;
    add_number(hash, at);
    hash_add(hash, block);
}

struct digest checksum_end(struct hash *hash, off_t size)
{
    add_number(hash, size);
    return hash_end(hash);
}

int checksum_file(int fd, struct digest *ret)
{
    auto_hash hash = hash_begin();
    auto_free uint8_t *block = must(malloc(CHECKSUM_BLOCK));
    for (off_t at = 0; (at = lseek(fd, at, SEEK_DATA)) >= 0; at += CHECKSUM_BLOCK) {
        at -= at % CHECKSUM_BLOCK;
        ssize_t n = pread(fd, block, CHECKSUM_BLOCK, at);
        if (n < 0)
            return -1;
        checksum_add(&hash, at, bytes_of(block, (size_t)n));
    }
    off_t size = errno == ENXIO ? lseek(fd, 0, SEEK_END) : -1;
    if (size < 0)
        return -1;
    *ret = checksum_end(&hash, size);
    return 0;
}
