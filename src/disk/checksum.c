/* It is the SHA-256 of each block that is not all zeros, after its offset, and then of the size. */
#include "disk/checksum.h"

#include <endian.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include "base/encoding.h"

#define BLOCK (64 * KIB)

static bool add_number(EVP_MD_CTX *hash, off_t number)
{
    uint64_t encoded = htobe64((uint64_t)number);
    return EVP_DigestUpdate(hash, &encoded, sizeof encoded);
}

static int add_blocks(EVP_MD_CTX *hash, int fd, off_t size)
{
    auto_free uint8_t *block = must(malloc(BLOCK));
    for (off_t at = 0; at < size; at += BLOCK) {
        at = lseek(fd, at, SEEK_DATA);
        if (at < 0)
            return errno == ENXIO ? 0 : -1;
        at -= at % BLOCK;
        ssize_t n = pread(fd, block, BLOCK, at);
        if (n < 0)
            return -1;
        if (!bytes_are_zero(bytes_of(block, (size_t)n)) &&
            !(add_number(hash, at) && EVP_DigestUpdate(hash, block, (size_t)n)))
            abort();
    }
    return 0;
}

int checksum_file(int fd, struct digest *ret)
{
    uint8_t sum[SHA256_DIGEST_LENGTH];
    EVP_MD_CTX *hash = must(EVP_MD_CTX_new());
    off_t size = lseek(fd, 0, SEEK_END);
    bool done = size >= 0 && EVP_DigestInit(hash, EVP_sha256()) &&
                add_blocks(hash, fd, size) == 0 && add_number(hash, size) &&
                EVP_DigestFinal(hash, sum, NULL);
    EVP_MD_CTX_free(hash);
    if (done)
        hex_encode(bytes_of(sum, sizeof sum), ret->hex);
    return done ? 0 : -1;
}
