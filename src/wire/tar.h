/*
 * Tar streams, read and written in bounded memory: ustar with PAX and GNU long names. Names are
 * passed on as they are. Whoever creates files from them must keep those where they belong.
 */
#pragma once

#include <limits.h>

#include "base/buf.h"
#include "base/error.h"

enum tar_type {
    TAR_FILE = '0',
    TAR_HARD_LINK = '1',
    TAR_SYMLINK = '2',
    TAR_DIRECTORY = '5',
    TAR_OTHER = '?', /* to a reader without `extras`, also each of the following */
    TAR_CHARACTER_DEVICE = '3',
    TAR_BLOCK_DEVICE = '4',
    TAR_FIFO = '6',
};

struct tar_entry {
    enum tar_type type;
    char name[PATH_MAX];
    char link[PATH_MAX];
    unsigned mode; /* permission bits */
    int64_t size;
    int64_t mtime; /* seconds; 0 if the archive has none */
    uint32_t uid, gid;
    uint32_t device_major, device_minor;
    struct bytes xattrs; /* a list of pairs */
};

/* A list of pairs, each a name and a value of any bytes. */
void tar_pair_add(struct buf *list, const char *name, struct bytes value);
bool tar_pair_take(struct bytes *list, const char **ret_name, struct bytes *ret_value);

#define TAR_BLOCK 512

/* What else is known of the last entry. Its reader must itself make sense of a sparse file. */
struct tar_extras {
    struct buf xattrs;
    struct buf sparse; /* pairs: the PAX records GNU.sparse.*, without that prefix */
    uint8_t header[TAR_BLOCK];
};

void tar_extras_free(struct tar_extras *extras);

struct tar_reader {
    /* Fills up to `len` bytes. Returns the count, 0 at the end of the stream, or -1. */
    ssize_t (*read)(void *source, void *into, size_t len, struct error *err);
    void *source;
    int64_t content_left, padding_left;
    struct tar_extras *extras; /* optional */
};

/* Skips what is left of the last entry. Returns 1 with the next, or 0 after the end marker. */
int tar_next(struct tar_reader *reader, struct tar_entry *ret, struct error *err);

/* Reads the entry's content. Returns 0 at its end; a stream that ends first is an error. */
ssize_t tar_read(struct tar_reader *reader, void *into, size_t len, struct error *err);

/* Reads exactly `len` bytes that the entry's size does not count. */
int tar_read_raw(struct tar_reader *reader, void *into, size_t len, struct error *err);

/* A header's field: octal, or big-endian binary after a byte of 0x80. Anything else is -1. */
int64_t tar_number(const char *field, size_t len);

/* An entry is its header, `size` bytes of content, and padding. No xattr's name has a "=". */
void tar_add_header(struct buf *out, const struct tar_entry *entry);
void tar_add_padding(struct buf *out, int64_t size);
void tar_add_end(struct buf *out);

struct tar_writer {
    int (*write)(void *sink, struct bytes data, struct error *err);
    void *sink;
};

/*
 * Writes the file, link or folder `path`, which is relative to `dir_fd`, as the entry `name`.
 * Follows no link, and adds nothing that a folder holds. Returns its type, or -1. What is
 * TAR_OTHER is left out.
 */
int tar_write_path(const struct tar_writer *writer, int dir_fd, const char *path, const char *name,
                   struct error *err);
