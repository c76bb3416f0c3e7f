#include "oci/source.h"

#define ZLIB_CONST
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <zlib.h>
#include <zstd.h>

#include "base/encoding.h"

#define GZIP_WINDOW (16 + MAX_WBITS)
/* 128 MiB: the most that any level of zstd uses unless it is told otherwise. */
#define ZSTD_WINDOW_LOG_MAX 27

struct source {
    struct span rest;
    struct meter *meter;
    struct buf input, output;
    struct bytes unread_input, unread_output;
    /* Fills `output` from `unread_input`. */
    int (*decode)(struct source *source, struct error *err);
    bool is_inside_frame;
    z_stream gzip;
    ZSTD_DCtx *zstd;
    EVP_MD_CTX *hash;
};

static EVP_MD_CTX *hash_begin(void)
{
    EVP_MD_CTX *hash = must(EVP_MD_CTX_new());
    if (!EVP_DigestInit_ex(hash, EVP_sha256(), NULL))
        abort();
    return hash;
}

static void hash_free(EVP_MD_CTX **hash)
{
    EVP_MD_CTX_free(*hash);
}

static struct digest hash_end(EVP_MD_CTX *hash)
{
    uint8_t sum[SHA256_DIGEST_LENGTH];
    struct digest digest;
    if (!EVP_DigestFinal_ex(hash, sum, NULL))
        abort();
    hex_encode(bytes_of(sum, sizeof sum), digest.hex);
    return digest;
}

int digest_of_span(struct span span, struct digest *ret, struct error *err)
{
    CLEANUP(hash_free) EVP_MD_CTX *hash = hash_begin();
    auto_buf chunk = {0};
    for (; span.size > 0; buf_clear(&chunk)) {
        if (span_take(&span, SPOOL_CHUNK, &chunk, err) < 0)
            return -1;
        EVP_DigestUpdate(hash, chunk.data, chunk.len);
    }
    *ret = hash_end(hash);
    return 0;
}

static void account(struct source *source, size_t taken, size_t made)
{
    struct bytes skipped;
    bytes_take(&source->unread_input, taken, &skipped);
    buf_grew(&source->output, made);
}

static int decode_plain(struct source *source, struct error *err)
{
    buf_add(&source->output, source->unread_input.at, source->unread_input.len);
    source->unread_input.len = 0;
    return 0;
}

static int decode_gzip(struct source *source, struct error *err)
{
    z_stream *stream = &source->gzip;
    if (!source->is_inside_frame)
        inflateReset(stream);
    stream->next_in = source->unread_input.at;
    stream->avail_in = (unsigned)source->unread_input.len;
    stream->next_out = (uint8_t *)buf_reserve(&source->output, SPOOL_CHUNK);
    stream->avail_out = SPOOL_CHUNK;
    int result = inflate(stream, Z_NO_FLUSH);
    if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR)
        return fail_input(err, "its gzip data is damaged: %s", stream->msg ?: zError(result));
    source->is_inside_frame = result != Z_STREAM_END;
    account(source, source->unread_input.len - stream->avail_in, SPOOL_CHUNK - stream->avail_out);
    return 0;
}

static int decode_zstd(struct source *source, struct error *err)
{
    ZSTD_inBuffer in = {source->unread_input.at, source->unread_input.len, 0};
    ZSTD_outBuffer out = {buf_reserve(&source->output, SPOOL_CHUNK), SPOOL_CHUNK, 0};
    size_t result = ZSTD_decompressStream(source->zstd, &out, &in);
    if (ZSTD_isError(result))
        return fail_input(err, "its zstd data is refused: %s", ZSTD_getErrorName(result));
    source->is_inside_frame = result != 0;
    account(source, in.pos, out.pos);
    return 0;
}

static int fill_input(struct source *source, struct error *err)
{
    if (source->unread_input.len > 0 || source->rest.size == 0)
        return 0;
    buf_clear(&source->input);
    if (span_take(&source->rest, SPOOL_CHUNK, &source->input, err) < 0)
        return -1;
    source->unread_input = buf_bytes(&source->input);
    meter_advance(source->meter, (int64_t)source->input.len);
    return 0;
}

/* Leaves no output only at the end. */
static int fill_output(struct source *source, struct error *err)
{
    for (buf_clear(&source->output); source->output.len == 0;) {
        if (fill_input(source, err) < 0)
            return -1;
        bool is_drained = source->unread_input.len == 0;
        if (is_drained && !source->is_inside_frame)
            return 0;
        if (source->decode(source, err) < 0)
            return -1;
        if (is_drained && source->is_inside_frame && source->output.len == 0)
            return fail_input(err, "its compressed data is cut short");
    }
    source->unread_output = buf_bytes(&source->output);
    EVP_DigestUpdate(source->hash, source->output.data, source->output.len);
    return meter_charge(source->meter, (int64_t)source->output.len, err);
}

static bool has_at(struct bytes data, size_t offset, const char *magic)
{
    size_t len = strlen(magic);
    return data.len >= offset + len && memcmp(data.at + offset, magic, len) == 0;
}

static int choose_decoder(struct source *source, struct error *err)
{
    struct bytes head = source->unread_input;
    bool is_skippable_frame = has_at(head, 1, "\x2a\x4d\x18") && head.at[0] >> 4 == 5;
    source->decode = decode_plain;
    if (has_at(head, 0, "\x1f\x8b\x08")) {
        source->decode = decode_gzip;
        if (inflateInit2(&source->gzip, GZIP_WINDOW) != Z_OK)
            abort();
    } else if (has_at(head, 0, "\x28\xb5\x2f\xfd") || is_skippable_frame) {
        source->decode = decode_zstd;
        source->zstd = must(ZSTD_createDCtx());
        ZSTD_DCtx_setParameter(source->zstd, ZSTD_d_windowLogMax, ZSTD_WINDOW_LOG_MAX);
    } else if (has_at(head, 0, "\3757zXZ") || (has_at(head, 0, "BZh") && has_at(head, 4, "1AY&"))) {
        return fail_input(err, "it is compressed with xz or bzip2; use gzip or zstd");
    }
    return 0;
}

struct source *source_open(struct span blob, struct meter *meter, struct error *err)
{
    auto_source *source = NEW(struct source);
    *source = (struct source){.rest = blob, .meter = meter, .hash = hash_begin()};
    return fill_input(source, err) < 0 || choose_decoder(source, err) < 0 ? NULL : TAKE(source);
}

void source_close(struct source **source)
{
    struct source *it = *source;
    if (!it)
        return;
    if (it->decode == decode_gzip)
        inflateEnd(&it->gzip);
    ZSTD_freeDCtx(it->zstd);
    hash_free(&it->hash);
    buf_free(&it->input);
    buf_free(&it->output);
    free(TAKE(*source));
}

ssize_t source_read(struct source *source, void *into, size_t len, struct error *err)
{
    if (source->unread_output.len == 0 && fill_output(source, err) < 0)
        return -1;
    struct bytes piece = {0};
    bytes_take(&source->unread_output, MIN(len, source->unread_output.len), &piece);
    if (piece.len > 0)
        memcpy(into, piece.at, piece.len);
    return (ssize_t)piece.len;
}

int source_finish(struct source *source, struct digest *ret, struct error *err)
{
    do {
        if (fill_output(source, err) < 0)
            return -1;
    } while (source->output.len > 0);
    *ret = hash_end(source->hash);
    return 0;
}
