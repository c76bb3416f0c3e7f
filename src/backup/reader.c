#include "backup/reader.h"

#include "base/text.h"
#include "disk/compression.h"
#include "disk/sparse.h"
#include "wire/tar.h"

#define MANIFEST_MAX (64 * KIB)
#define REPORT_MAX (16 * MIB)
/* Tools round a tar file up to their own size of record. */
#define TRAILING_MAX MIB
#define DIGITS_MAX 20

#define fail_damaged(err, ...)                                                                     \
    (error_set(err, 400, "bad_request", "it is damaged: " __VA_ARGS__), -1)

struct reader {
    struct decompressor *decompressor;
    struct hash hash; /* of what the tar reader has taken; NULL after the checksum's header */
    struct tar_reader tar;
    struct tar_extras extras;
    struct tar_entry entry;
    json_t *summary;
    struct extent extents[EXTENTS_MAX + 1]; /* of the member, less what has been read */
    size_t next_extent, extent_count;
    uint8_t block[BACKUP_BLOCK];
};

static ssize_t unpack(void *context, void *into, size_t len, struct error *err)
{
    struct reader *reader = context;
    ssize_t n = decompressor_read(reader->decompressor, into, len, err);
    if (n > 0 && reader->hash.context)
        hash_add(&reader->hash, bytes_of(into, (size_t)n));
    return n;
}

static int read_exactly(struct reader *reader, void *into, size_t len, struct error *err)
{
    for (size_t done = 0; done < len;) {
        ssize_t n = tar_read(&reader->tar, (char *)into + done, len - done, err);
        if (n <= 0)
            return n < 0 ? -1 : fail_damaged(err, "%.200s is too short", reader->entry.name);
        done += (size_t)n;
    }
    return 0;
}

static int next_entry(struct reader *reader, struct error *err)
{
    int found = tar_next(&reader->tar, &reader->entry, err);
    return found == 0 ? fail_input(err, "it is cut short") : MIN(found, 0);
}

static bool is_at(const struct reader *reader, const char *name)
{
    return reader->entry.type == TAR_FILE && text_equal(reader->entry.name, name);
}

static json_t *read_json(struct reader *reader, int64_t size_max, struct error *err)
{
    size_t size = (size_t)MIN(reader->entry.size, size_max);
    auto_free char *text = must(malloc(size + 1));
    if (read_exactly(reader, text, size, err) < 0)
        return NULL;
    json_t *value = reader->entry.size > size_max ? NULL : json_parse_object(bytes_of(text, size));
    if (!value)
        error_set(err, 400, "bad_request", "it is damaged: %.200s is malformed",
                  reader->entry.name);
    return value;
}

static int read_manifest(struct reader *reader, struct error *err)
{
    if (next_entry(reader, err) < 0)
        return -1;
    if (is_at(reader, MEMBER_MANIFEST) && !(reader->summary = read_json(reader, MANIFEST_MAX, err)))
        return -1;
    int64_t format = json_int_at(reader->summary, "sandlotBackup");
    if (format > BACKUP_FORMAT)
        return fail_input(err, "it is from a later Sandlot (%.32s); upgrade this one",
                          json_text_at(reader->summary, "release"));
    if (format < 1 || json_int_at(reader->summary, "createdAt") <= 0)
        return fail_input(err, "it is no backup");
    return 0;
}

struct reader *reader_new(archive_source *source, void *context, struct error *err)
{
    auto_reader reader = NEW(struct reader);
    reader->decompressor = decompressor_new("backup", ANY_FRAMES, source, context);
    reader->hash = hash_begin();
    reader->tar = (struct tar_reader){.read = unpack, .source = reader, .extras = &reader->extras};
    return read_manifest(reader, err) < 0 ? NULL : TAKE(reader);
}

void reader_free(struct reader **pointer)
{
    auto_free struct reader *reader = TAKE(*pointer);
    if (!reader)
        return;
    decompressor_free(&reader->decompressor);
    hash_free(&reader->hash);
    tar_extras_free(&reader->extras);
    json_decref(reader->summary);
}

json_t *reader_summary(const struct reader *reader)
{
    return json_copy(reader->summary);
}

static int read_checksum(struct reader *reader, struct error *err)
{
    if (next_entry(reader, err) < 0)
        return -1;
    struct digest wanted = hash_end(&reader->hash), found;
    hash_free(&reader->hash);
    reader->hash.context = NULL;
    if (!is_at(reader, MEMBER_CHECKSUM) || reader->entry.size != sizeof found.hex)
        return fail_damaged(err, "it has no checksum");
    if (read_exactly(reader, found.hex, sizeof found.hex, err) < 0)
        return -1;
    return memcmp(found.hex, wanted.hex, sizeof found.hex - 1) == 0
               ? 0
               : fail_damaged(err, "its checksum is wrong");
}

/* To the very end, where zstd has a checksum too. */
static int read_trailing(struct reader *reader, struct error *err)
{
    int found = tar_next(&reader->tar, &reader->entry, err);
    for (int64_t total = 0; found == 0;) {
        ssize_t n = unpack(reader, reader->block, sizeof reader->block, err);
        if (n <= 0)
            return (int)n;
        total += n;
        found = total > TRAILING_MAX || !bytes_are_zero(bytes_of(reader->block, (size_t)n));
    }
    return found < 0 ? -1 : fail_damaged(err, "something follows its checksum");
}

static int read_end(struct reader *reader, struct error *err)
{
    auto_json *report = read_json(reader, REPORT_MAX, err);
    if (!report || read_checksum(reader, err) < 0 || read_trailing(reader, err) < 0)
        return -1;
    json_t *warnings = json_object_get(report, "warnings");
    if (!json_is_array(warnings))
        return fail_damaged(err, MEMBER_REPORT " is malformed");
    return json_object_set(reader->summary, "warnings", warnings);
}

static int fail_map(const struct member *member, struct error *err)
{
    return fail_damaged(err, "the map of the holes in %s is malformed", member->path);
}

static int read_map_number(struct reader *reader, const struct member *member, int64_t max,
                           int64_t *ret, struct error *err)
{
    char digits[DIGITS_MAX];
    for (size_t len = 0; len < sizeof digits; len++) {
        if (read_exactly(reader, &digits[len], 1, err) < 0)
            return -1;
        if (digits[len] != '\n')
            continue;
        digits[len] = '\0';
        return text_to_int(digits, 0, max, ret) ? 0 : fail_map(member, err);
    }
    return fail_map(member, err);
}

static int read_map(struct reader *reader, const struct member *member, struct error *err)
{
    int64_t count, end = 0, data_bytes = 0;
    if (read_map_number(reader, member, ARRAY_LEN(reader->extents), &count, err) < 0)
        return -1;
    for (int64_t i = 0, start, len; i < count; i++) {
        if (read_map_number(reader, member, member->size, &start, err) < 0 ||
            read_map_number(reader, member, member->size - start, &len, err) < 0)
            return -1;
        bool is_aligned =
            start % BACKUP_BLOCK == 0 && (len % BACKUP_BLOCK == 0 || start + len == member->size);
        if (start < end || (len > 0 && !is_aligned))
            return fail_map(member, err);
        end = start + len;
        data_bytes += len;
        reader->extents[i] = (struct extent){start, end};
    }
    reader->extent_count = (size_t)count;
    int64_t map_bytes = reader->entry.size - reader->tar.content_left;
    int64_t padding = roundup(map_bytes, TAR_BLOCK) - map_bytes;
    if (reader->tar.content_left != padding + data_bytes)
        return fail_map(member, err);
    return read_exactly(reader, reader->block, (size_t)padding, err);
}

/* Returns a GNU.sparse record of the entry, which lives as a PATH does, or "". */
#define SPARSE_RECORD(reader, key) sparse_record((char[PATH_MAX]){0}, reader, key)

static const char *sparse_record(char out[PATH_MAX], const struct reader *reader, const char *key)
{
    const char *name;
    struct bytes rest = buf_bytes(&reader->extras.sparse), value;
    while (tar_pair_take(&rest, &name, &value))
        if (text_equal(name, key))
            path_format(out, "%.*s", (int)value.len, (const char *)value.at);
    return out;
}

int reader_next(struct reader *reader, struct member *ret, struct error *err)
{
    reader->next_extent = reader->extent_count = 0;
    if (next_entry(reader, err) < 0)
        return -1;
    if (is_at(reader, MEMBER_REPORT))
        return read_end(reader, err);

    bool is_sparse = reader->extras.sparse.len > 0;
    const char *name = is_sparse ? SPARSE_RECORD(reader, "name") : reader->entry.name;
    const char *path = text_after(name, MEMBER_HOME);
    if (!path || !member_identify(path, ret))
        return fail_input(err, "it holds \"%.200s\", which no home has", name);
    bool is_folder = ret->kind == MEMBER_FOLDER || ret->kind == MEMBER_SESSION;
    if (reader->entry.type != (is_folder ? TAR_DIRECTORY : TAR_FILE))
        return fail_input(err, "its %s is not a plain %s", name, is_folder ? "folder" : "file");
    ret->size = reader->entry.size;
    if (is_sparse &&
        (ret->kind != MEMBER_LAYER || !text_equal(SPARSE_RECORD(reader, "major"), "1") ||
         !text_to_int(SPARSE_RECORD(reader, "realsize"), 0, INT64_MAX, &ret->size)))
        return fail_map(ret, err);
    if (ret->size > ret->size_max)
        return fail_input(err, "its %s is too large", name);
    if (is_sparse)
        return read_map(reader, ret, err) < 0 ? -1 : 1;
    reader->extents[reader->extent_count++] = (struct extent){0, ret->size};
    return 1;
}

int reader_read(struct reader *reader, off_t *ret_at, struct bytes *ret, struct error *err)
{
    for (; reader->next_extent < reader->extent_count; reader->next_extent++) {
        struct extent *extent = &reader->extents[reader->next_extent];
        if (extent->start == extent->end)
            continue;
        *ret_at = extent->start;
        *ret = bytes_of(reader->block, (size_t)MIN(BACKUP_BLOCK, extent->end - extent->start));
        extent->start += (off_t)ret->len;
        return read_exactly(reader, reader->block, ret->len, err) < 0 ? -1 : 1;
    }
    return 0;
}
