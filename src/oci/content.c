#include "oci/content.h"

#include "base/text.h"

#define MAP_NUMBERS_MAX (2 * MIB)
#define NUMBER_MAX (INT64_C(1) << 60)

/* The old GNU format keeps its map in the header, and in blocks that follow it. */
enum {
    TYPE_AT = 156,
    OLD_SPARSE = 'S',
    OLD_FIELD = 12,
    OLD_MAP_AT = 386,
    OLD_HEADER_FIELDS = 8,
    OLD_SIZE_AT = 483,
    OLD_BLOCK_FIELDS = 42,
};

struct map {
    struct buf numbers; /* int64_t: the offset and the length of each piece that is no hole */
    int64_t size;
};

static void map_free(struct map *map)
{
    buf_free(&map->numbers);
}

static int fail_map(struct error *err)
{
    return fail_input(err, "its map of holes is malformed or too long");
}

static int map_add(struct map *map, int64_t number, struct error *err)
{
    buf_add(&map->numbers, &number, sizeof number);
    return number < 0 || map->numbers.len / sizeof number > MAP_NUMBERS_MAX ? fail_map(err) : 0;
}

/* Returns -1 if it is no number. */
static int64_t decimal(struct bytes digits)
{
    char text[24] = {0};
    int64_t value;
    if (digits.len == 0 || digits.len >= sizeof text)
        return -1;
    memcpy(text, digits.at, digits.len);
    return text_to_int(text, 0, NUMBER_MAX, &value) ? value : -1;
}

static bool find_record(const struct tar_reader *reader, const char *key, struct bytes *ret)
{
    const char *name;
    for (struct bytes rest = buf_bytes(&reader->extras->sparse); tar_pair_take(&rest, &name, ret);)
        if (text_equal(name, key))
            return true;
    return false;
}

int content_identify(const struct tar_reader *reader, struct tar_entry *entry, struct error *err)
{
    struct bytes name;
    if (reader->extras->header[TYPE_AT] == OLD_SPARSE)
        entry->type = TAR_FILE;
    if (!find_record(reader, "name", &name))
        return 0;
    if (name.len >= sizeof entry->name)
        return fail_input(err, "its name is too long");
    *(char *)mempcpy(entry->name, name.at, name.len) = '\0';
    return 0;
}

static int read_old_map(struct tar_reader *reader, struct map *map, struct error *err)
{
    char block[TAR_BLOCK];
    memcpy(block, reader->extras->header, sizeof block);
    map->size = tar_number(block + OLD_SIZE_AT, OLD_FIELD);
    const char *fields = block + OLD_MAP_AT;
    for (size_t count = OLD_HEADER_FIELDS;; fields = block, count = OLD_BLOCK_FIELDS) {
        for (size_t i = 0; i < count && fields[i * OLD_FIELD]; i++)
            if (map_add(map, tar_number(fields + i * OLD_FIELD, OLD_FIELD), err) < 0)
                return -1;
        bool continues = fields[count * OLD_FIELD];
        if (!continues)
            return 0;
        if (tar_read_raw(reader, block, sizeof block, err) < 0)
            return -1;
    }
}

/* Version 0.0 has a record for each number, and 0.1 one record with commas. */
static int read_record_map(const struct tar_reader *reader, struct map *map, struct error *err)
{
    const char *name;
    struct bytes rest = buf_bytes(&reader->extras->sparse), list, digits = {0}, comma;
    while (tar_pair_take(&rest, &name, &list)) {
        if (!text_equal(name, "offset") && !text_equal(name, "numbytes") &&
            !text_equal(name, "map"))
            continue;
        do {
            const uint8_t *end = memchr(list.at, ',', list.len);
            bytes_take(&list, end ? (size_t)(end - list.at) : list.len, &digits);
            if (map_add(map, decimal(digits), err) < 0)
                return -1;
        } while (bytes_take(&list, 1, &comma));
    }
    return 0;
}

static int read_line(struct tar_reader *reader, int64_t *ret, struct error *err)
{
    char line[24];
    for (size_t len = 0; len < sizeof line && reader->content_left > 0; len++) {
        if (tar_read(reader, line + len, 1, err) < 0)
            return -1;
        if (line[len] == '\n')
            return (*ret = decimal(bytes_of(line, len))) < 0 ? fail_map(err) : 0;
    }
    return fail_map(err);
}

/* Version 1.0 begins the content with lines, a count and then the map, padded to a block. */
static int read_leading_map(struct tar_reader *reader, struct map *map, struct error *err)
{
    int64_t start = reader->content_left, count, number;
    if (read_line(reader, &count, err) < 0)
        return -1;
    for (int64_t i = 0; i < 2 * count; i++)
        if (read_line(reader, &number, err) < 0 || map_add(map, number, err) < 0)
            return -1;
    while ((start - reader->content_left) % TAR_BLOCK != 0 && reader->content_left > 0)
        if (tar_read(reader, &number, 1, err) < 0)
            return -1;
    return 0;
}

static int read_map(struct tar_reader *reader, struct map *map, struct error *err)
{
    struct bytes value;
    if (reader->extras->header[TYPE_AT] == OLD_SPARSE)
        return read_old_map(reader, map, err);
    if (find_record(reader, "realsize", &value) || find_record(reader, "size", &value)) {
        map->size = decimal(value);
        int64_t version = find_record(reader, "major", &value) ? decimal(value) : 0;
        return version == 0   ? read_record_map(reader, map, err)
               : version == 1 ? read_leading_map(reader, map, err)
                              : fail_map(err);
    }
    if (reader->extras->sparse.len > 0)
        return fail_map(err);
    map->size = reader->content_left;
    return map_add(map, 0, err) < 0 ? -1 : map_add(map, map->size, err);
}

static int copy_piece(struct tar_reader *reader, int64_t len, struct spool *spool,
                      struct error *err)
{
    char chunk[SPOOL_CHUNK];
    for (ssize_t n; len > 0; len -= n)
        if ((n = tar_read(reader, chunk, (size_t)MIN(len, SPOOL_CHUNK), err)) < 0 ||
            spool_add(spool, bytes_of(chunk, (size_t)n), err) < 0)
            return -1;
    return 0;
}

static int add_hole(int64_t len, struct spool *spool, struct meter *meter, struct error *err)
{
    return meter_charge(meter, len, err) < 0 ? -1 : spool_add_hole(spool, len, err);
}

int content_spool(struct tar_reader *reader, struct spool *spool, struct meter *meter,
                  struct span *ret, struct error *err)
{
    CLEANUP(map_free) struct map map = {0};
    if (read_map(reader, &map, err) < 0)
        return -1;
    const int64_t *numbers = (const void *)map.numbers.data;
    size_t count = map.numbers.len / sizeof *numbers;
    int64_t start = spool->end, at = 0;
    for (size_t i = 0; i + 1 < count; i += 2) {
        int64_t offset = numbers[i], len = numbers[i + 1];
        if (offset < at || len > reader->content_left || offset + len > map.size)
            return fail_map(err);
        if (add_hole(offset - at, spool, meter, err) < 0 || copy_piece(reader, len, spool, err) < 0)
            return -1;
        at = offset + len;
    }
    if (count % 2 != 0 || reader->content_left > 0 || map.size < at)
        return fail_map(err);
    if (add_hole(map.size - at, spool, meter, err) < 0)
        return -1;
    *ret = spool_since(spool, start);
    return 0;
}
