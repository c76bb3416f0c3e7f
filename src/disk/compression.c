#include "disk/compression.h"

#include <zstd.h>

struct compressor {
    compressor_sink *sink;
    void *context;
    ZSTD_CCtx *zstd;
    uint8_t packed[256 * KIB];
};

struct compressor *compressor_new(int level, compressor_sink *sink, void *context)
{
    struct compressor *compressor = NEW(struct compressor);
    compressor->sink = sink;
    compressor->context = context;
    compressor->zstd = must(ZSTD_createCCtx());
    ZSTD_CCtx_setParameter(compressor->zstd, ZSTD_c_compressionLevel, level);
    ZSTD_CCtx_setParameter(compressor->zstd, ZSTD_c_checksumFlag, 1);
    return compressor;
}

void compressor_free(struct compressor **pointer)
{
    auto_free struct compressor *compressor = TAKE(*pointer);
    if (compressor)
        ZSTD_freeCCtx(compressor->zstd);
}

static int pack(struct compressor *compressor, struct bytes data, ZSTD_EndDirective mode,
                struct error *err)
{
    ZSTD_inBuffer input = {data.at, data.len, 0};
    size_t left;
    do {
        ZSTD_outBuffer output = {compressor->packed, sizeof compressor->packed, 0};
        left = ZSTD_compressStream2(compressor->zstd, &output, &input, mode);
        if (ZSTD_isError(left))
            return fail_internal(err, "compress: %s", ZSTD_getErrorName(left));
        if (output.pos > 0 &&
            compressor->sink(compressor->context, bytes_of(output.dst, output.pos), err) < 0)
            return -1;
    } while (input.pos < input.size || (mode == ZSTD_e_end && left > 0));
    return 0;
}

int compressor_add(struct compressor *compressor, struct bytes data, struct error *err)
{
    return pack(compressor, data, ZSTD_e_continue, err);
}

int compressor_finish(struct compressor *compressor, struct error *err)
{
    return pack(compressor, bytes_of(NULL, 0), ZSTD_e_end, err);
}

struct decompressor {
    const char *kind;
    enum frame_count frames;
    decompressor_source *source;
    void *context;
    ZSTD_DCtx *zstd;
    ZSTD_inBuffer input;
    enum {
        AT_START,
        IN_FRAME,
        AFTER_FRAME
    } place;
};

struct decompressor *decompressor_new(const char *kind, enum frame_count frames,
                                      decompressor_source *source, void *context)
{
    struct decompressor *decompressor = NEW(struct decompressor);
    *decompressor = (struct decompressor){kind, frames, source, context, must(ZSTD_createDCtx())};
    return decompressor;
}

void decompressor_free(struct decompressor **pointer)
{
    auto_free struct decompressor *decompressor = TAKE(*pointer);
    if (decompressor)
        ZSTD_freeDCtx(decompressor->zstd);
}

static int unpack(struct decompressor *in, ZSTD_outBuffer *output, struct error *err)
{
    if (in->place == AFTER_FRAME && in->frames == ONE_FRAME)
        return fail_input(err, "something follows its end");
    size_t left = ZSTD_decompressStream(in->zstd, output, &in->input);
    if (ZSTD_isError(left))
        return fail_input(err, "it is damaged, or is no %s (zstd: %s)", in->kind,
                          ZSTD_getErrorName(left));
    in->place = left == 0 ? AFTER_FRAME : IN_FRAME;
    return 0;
}

ssize_t decompressor_read(struct decompressor *in, void *into, size_t len, struct error *err)
{
    ZSTD_outBuffer output = {into, len, 0};
    for (;;) {
        if ((in->input.pos < in->input.size || in->place == IN_FRAME) &&
            unpack(in, &output, err) < 0)
            return -1;
        if (output.pos > 0)
            return (ssize_t)output.pos;
        if (in->input.pos < in->input.size)
            continue;
        struct bytes more;
        int found = in->source(in->context, &more, err);
        if (found <= 0)
            return found == 0 && in->place == IN_FRAME ? fail_input(err, "it is cut short") : found;
        in->input = (ZSTD_inBuffer){more.at, more.len, 0};
    }
}
