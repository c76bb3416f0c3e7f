/* Streams of zstd, of any length and in a fixed amount of memory. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#define COMPRESSION_FAST 1
#define COMPRESSION_USUAL 3

/* Takes the next bytes, of which there is at least one. */
typedef int compressor_sink(void *context, struct bytes data, struct error *err);

/* Makes one frame, with a checksum. */
struct compressor *compressor_new(int level, compressor_sink *sink, void *context);
void compressor_free(struct compressor **compressor);

int compressor_add(struct compressor *compressor, struct bytes data, struct error *err);
int compressor_finish(struct compressor *compressor, struct error *err);

/* Returns 1 with the next bytes, which must last until the next call, and 0 at the end. */
typedef int decompressor_source(void *context, struct bytes *ret, struct error *err);

enum frame_count {
    ONE_FRAME,
    ANY_FRAMES
};

/* `kind` says in messages what the stream should be, such as "backup". It is not copied. */
struct decompressor *decompressor_new(const char *kind, enum frame_count frames,
                                      decompressor_source *source, void *context);
void decompressor_free(struct decompressor **decompressor);

/* Returns up to `len` bytes, and 0 once the source has ended. A bad stream fails with 400. */
ssize_t decompressor_read(struct decompressor *in, void *into, size_t len, struct error *err);
