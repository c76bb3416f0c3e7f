#include "base/crypto.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <sys/random.h>

#include "base/encoding.h"
#include "base/io.h"
#include "base/text.h"

enum {
    HASH_SIZE = 32,
    NONCE_SIZE = 12,
    TAG_SIZE = 16
};

/* For calls that fail only when OpenSSL is out of memory or broken. */
static void require(int succeeded)
{
    if (succeeded != 1)
        abort();
}

static struct digest digest_from_hash(const uint8_t hash[HASH_SIZE])
{
    struct digest digest;
    hex_encode(bytes_of(hash, HASH_SIZE), digest.hex);
    return digest;
}

struct digest digest_of(struct bytes data)
{
    uint8_t hash[HASH_SIZE];
    require(EVP_Digest(data.at, data.len, hash, NULL, EVP_sha256(), NULL));
    return digest_from_hash(hash);
}

int digest_of_file(const char *path, struct digest *ret)
{
    auto_fd fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -1;
    EVP_MD_CTX *context = must(EVP_MD_CTX_new());
    require(EVP_DigestInit(context, EVP_sha256()));
    auto_buf block = {0};
    ssize_t n;
    while ((n = io_read_some(fd, &block, 256 * KIB, NO_DEADLINE)) > 0) {
        require(EVP_DigestUpdate(context, block.data, block.len));
        buf_clear(&block);
    }
    uint8_t hash[HASH_SIZE];
    require(EVP_DigestFinal(context, hash, NULL));
    EVP_MD_CTX_free(context);
    if (n < 0)
        return -1;
    *ret = digest_from_hash(hash);
    return 0;
}

void random_fill(void *out, size_t len)
{
    require(getentropy(out, len) == 0);
}

void id_generate(const char *prefix, char out[ID_SIZE])
{
    uint8_t random[ID_DIGITS / 2];
    char digits[ID_DIGITS + 1];
    random_fill(random, sizeof random);
    hex_encode(bytes_of(random, sizeof random), digits);
    snprintf(out, ID_SIZE, "%s%s", prefix, digits);
}

bool id_is_valid(const char *prefix, const char *id)
{
    const char *digits = text_after(id, prefix);
    return digits && strspn(digits, "0123456789abcdef") == ID_DIGITS && !digits[ID_DIGITS];
}

/* Encrypts and fills `tag`, or decrypts and checks it. */
static bool run_cipher(bool encrypt, const uint8_t *key, const uint8_t *nonce, const char *context,
                       struct bytes in, uint8_t tag[TAG_SIZE], struct buf *out)
{
    EVP_CIPHER_CTX *cipher = must(EVP_CIPHER_CTX_new());
    uint8_t *to = (uint8_t *)buf_reserve(out, in.len);
    int len;
    require(EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), NULL, key, nonce, encrypt));
    require(EVP_CipherUpdate(cipher, NULL, &len, (const uint8_t *)context, (int)strlen(context)));
    if (in.len > 0)
        require(EVP_CipherUpdate(cipher, to, &len, in.at, (int)in.len));
    if (!encrypt)
        require(EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, TAG_SIZE, tag));
    bool authentic = EVP_CipherFinal_ex(cipher, to + in.len, &len) == 1;
    if (encrypt)
        require(EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, TAG_SIZE, tag));
    EVP_CIPHER_CTX_free(cipher);
    buf_grew(out, authentic ? in.len : 0);
    return authentic;
}

void secret_seal(const uint8_t key[KEY_SIZE], const char *context, struct bytes plain,
                 struct buf *out)
{
    uint8_t nonce[NONCE_SIZE], tag[TAG_SIZE];
    random_fill(nonce, sizeof nonce);
    buf_add(out, nonce, sizeof nonce);
    require(run_cipher(true, key, nonce, context, plain, tag, out));
    buf_add(out, tag, sizeof tag);
}

bool secret_open(const uint8_t key[KEY_SIZE], const char *context, struct bytes sealed,
                 struct buf *out)
{
    struct bytes nonce, text;
    if (!bytes_take(&sealed, NONCE_SIZE, &nonce) || sealed.len < TAG_SIZE ||
        !bytes_take(&sealed, sealed.len - TAG_SIZE, &text))
        return false;
    uint8_t tag[TAG_SIZE];
    memcpy(tag, sealed.at, TAG_SIZE);
    return run_cipher(false, key, nonce.at, context, text, tag, out);
}
