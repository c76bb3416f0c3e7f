#include "backup/writer.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "disk/compression.h"
#include "wire/tar.h"

/* Most of a backup is disks, and the daemon's CPU time is the sandboxes'. */
#define LEVEL COMPRESSION_FAST
#define TAR_EXTENSION ((enum tar_type)'x')

struct writer {
    struct compressor *compressor;
    struct hash hash;
    int64_t last_size; /* of the last member, whose padding is still owed */
};

int writer_put(struct writer *writer, struct bytes data, struct error *err)
{
    hash_add(&writer->hash, data);
    return compressor_add(writer->compressor, data, err);
}

static int begin(struct writer *writer, enum tar_type type, const char *name, int64_t size,
                 int64_t mtime, struct error *err)
{
    struct tar_entry entry = {
        .type = type, .mode = type == TAR_DIRECTORY ? 0700 : 0600, .size = size, .mtime = mtime};
    TEXT_COPY(entry.name, name);
    auto_buf head = {0};
    tar_add_padding(&head, writer->last_size);
    tar_add_header(&head, &entry);
    writer->last_size = size;
    return writer_put(writer, buf_bytes(&head), err);
}

static int add_json(struct writer *writer, const char *name, const json_t *value, struct error *err)
{
    auto_buf text = {0};
    json_append(value, &text);
    buf_add_text(&text, "\n");
    if (begin(writer, TAR_FILE, name, (int64_t)text.len, time(NULL), err) < 0)
        return -1;
    return writer_put(writer, buf_bytes(&text), err);
}

struct writer *writer_new(archive_sink *sink, void *context, const json_t *manifest,
                          struct error *err)
{
    auto_writer writer = NEW(struct writer);
    writer->compressor = compressor_new(LEVEL, sink, context);
    writer->hash = hash_begin();
    return add_json(writer, MEMBER_MANIFEST, manifest, err) < 0 ? NULL : TAKE(writer);
}

void writer_free(struct writer **pointer)
{
    auto_free struct writer *writer = TAKE(*pointer);
    if (!writer)
        return;
    hash_free(&writer->hash);
    compressor_free(&writer->compressor);
}

int writer_add_folder(struct writer *writer, const char *path, struct error *err)
{
    return begin(writer, TAR_DIRECTORY, PATH(MEMBER_HOME "%s", path), 0, time(NULL), err);
}

/* A record begins with its own length, which has two digits for all of ours. */
static void add_record(struct buf *records, const char *record)
{
    buf_printf(records, "%zu %s\n", strlen(record) + strlen("00 \n"), record);
}

static void add_map(const struct file_shape *shape, struct buf *map)
{
    /* To tar, a file ends with its last extent. */
    bool ends_in_hole = shape->count == 0 || shape->extents[shape->count - 1].end < shape->size;
    buf_printf(map, "%zu\n", shape->count + ends_in_hole);
    for (const struct extent *it = shape->extents; it < shape->extents + shape->count; it++)
        buf_printf(map, "%" PRId64 "\n%" PRId64 "\n", it->start, it->end - it->start);
    if (ends_in_hole)
        buf_printf(map, "%" PRId64 "\n0\n", shape->size);
    tar_add_padding(map, (int64_t)map->len);
}

/* In GNU's format 1.0, where the map of extents is the start of the member's content. */
static int begin_sparse(struct writer *writer, const char *name, const struct file_shape *shape,
                        int64_t data_bytes, struct error *err)
{
    auto_buf map = {0};
    auto_buf records = {0};
    add_map(shape, &map);
    int64_t size = (int64_t)map.len + data_bytes;
    add_record(&records, "GNU.sparse.major=1");
    add_record(&records, "GNU.sparse.minor=0");
    add_record(&records, PATH("GNU.sparse.name=%s", name));
    add_record(&records, PATH("GNU.sparse.realsize=%" PRId64, shape->size));
    /* A member has one extension, so a size that its header cannot hold must be in this one. */
    bool is_large = size >= 8 * GIB;
    if (is_large)
        add_record(&records, PATH("size=%" PRId64, size));

    /* A tar that knows no holes must not leave the packed form under the file's own name. */
    const char *packed_name = PATH("GNUSparseFile.0/%s", name);
    if (begin(writer, TAR_EXTENSION, packed_name, (int64_t)records.len, shape->mtime, err) < 0 ||
        writer_put(writer, buf_bytes(&records), err) < 0 ||
        begin(writer, TAR_FILE, packed_name, is_large ? 0 : size, shape->mtime, err) < 0)
        return -1;
    writer->last_size = size;
    return writer_put(writer, buf_bytes(&map), err);
}

int writer_begin_file(struct writer *writer, const char *path, const struct file_shape *shape,
                      struct error *err)
{
    const char *name = PATH(MEMBER_HOME "%s", path);
    int64_t data_bytes = 0;
    for (size_t i = 0; i < shape->count; i++)
        data_bytes += shape->extents[i].end - shape->extents[i].start;
    if (data_bytes < shape->size)
        return begin_sparse(writer, name, shape, data_bytes, err);
    return begin(writer, TAR_FILE, name, shape->size, shape->mtime, err);
}

int writer_finish(struct writer *writer, const json_t *report, struct error *err)
{
    if (add_json(writer, MEMBER_REPORT, report, err) < 0 ||
        begin(writer, TAR_FILE, MEMBER_CHECKSUM, sizeof(struct digest), time(NULL), err) < 0)
        return -1;
    auto_buf end = {0};
    buf_printf(&end, "%s\n", hash_end(&writer->hash).hex);
    tar_add_padding(&end, writer->last_size);
    tar_add_end(&end);
    if (compressor_add(writer->compressor, buf_bytes(&end), err) < 0)
        return -1;
    return compressor_finish(writer->compressor, err);
}
