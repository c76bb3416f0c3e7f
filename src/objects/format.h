/*
 * The packed format, version 1. Integers are big-endian, and checksums are SHA-256.
 *
 *   pieces   The file is cut at each multiple of the piece size, and pieces of only zeros are left
 *            out. Each is one zstd frame that is shorter than the piece, or else the piece itself.
 *   index    For each: its number in the file (4), its stored length (4), the checksum of what is
 *            stored (32).
 *   footer   The file's size (8), the piece size (4), the count of stored pieces (4), a checksum
 *            (32), the version (4), and "SLPACKED".
 *
 * The footer's checksum is of the object's key, a NUL, the index, and the footer's first 16 bytes.
 * That key is the one below the prefix, so objects can be copied to another bucket or prefix.
 */
#pragma once

#include <zstd.h>

#include "objects/packed.h"

#define PACKED_FOOTER_SIZE 60
#define PACKED_CHECKSUM_SIZE 32

#define fail_damaged(err, ...) fail(err, 409, OBJECT_DAMAGED, __VA_ARGS__)

struct piece {
    int64_t stored_at; /* in the object */
    uint32_t number, stored_len;
    uint8_t checksum[PACKED_CHECKSUM_SIZE];
};

struct packed_index {
    int64_t file_size;
    uint32_t piece_size, count;
    struct piece *pieces;
    struct digest checksum; /* the footer's, once that is written or read */
};

void packed_index_free(struct packed_index *index);
#define auto_packed_index CLEANUP(packed_index_free) struct packed_index

/* An empty one, for a file that is about to be packed. */
int packed_index_begin(int64_t file_size, struct packed_index *ret, struct error *err);

/* The object's size if no piece were left out or got shorter. */
int64_t packed_size_max(const struct packed_index *index);

size_t piece_len(const struct packed_index *index, uint32_t number);

/* Enters the piece in the index, and returns what to store: `plain`, or a part of `room`. */
struct bytes piece_pack(struct packed_index *index, uint32_t number, struct bytes plain,
                        ZSTD_CCtx *zstd, struct buf *room);

/* Appends the index and the footer. */
void packed_index_write(struct packed_index *index, const char *key, struct buf *out);

/* `tail` is any end of the object. Returns how long an end has the index and the footer. */
int64_t packed_index_measure(struct bytes tail, int64_t object_size, struct error *err);

int packed_index_read(struct bytes tail, int64_t object_size, const char *key,
                      struct packed_index *ret, struct error *err);

/* Checks the piece, and returns its content: `stored`, or a part of `room`. */
int piece_unpack(const struct packed_index *index, const struct piece *piece, struct bytes stored,
                 ZSTD_DCtx *zstd, struct buf *room, struct bytes *ret, struct error *err);
