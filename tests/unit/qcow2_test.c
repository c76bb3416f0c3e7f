/* The reader here follows QEMU's description of the format, and shares no code with the writer. */
#include "unit.h"

#include "disk/qcow2.h"

#define OFFSET_MASK UINT64_C(0x00fffffffffffe00)
#define COPIED (UINT64_C(1) << 63)

static uint64_t number_at(const struct buf *file, uint64_t at, size_t width)
{
    check(at + width <= file->len, "an offset is outside the file");
    uint64_t value = 0;
    for (size_t i = 0; i < width; i++)
        value = value << 8 | (uint8_t)file->data[at + i];
    return value;
}

static uint64_t cluster_size(const struct buf *file)
{
    return UINT64_C(1) << number_at(file, 20, 4);
}

static uint64_t entry_at(const struct buf *file, uint64_t table, uint64_t index)
{
    uint64_t entry = number_at(file, table + 8 * index, 8), offset = entry & OFFSET_MASK;
    assert_int_equal(entry, offset ? offset | COPIED : 0);
    assert_int_equal(offset % cluster_size(file), 0);
    return offset;
}

/* Returns -1 where no cluster is allocated. */
static int disk_byte(const struct buf *file, uint64_t at)
{
    uint64_t cluster = cluster_size(file), entries = cluster / 8;
    uint64_t l2 = entry_at(file, number_at(file, 40, 8), at / cluster / entries);
    uint64_t data = l2 ? entry_at(file, l2, at / cluster % entries) : 0;
    return data ? (int)number_at(file, data + at % cluster, 1) : -1;
}

/* Every cluster must be used exactly once, and be counted so. */
static void check_counts(const struct buf *file)
{
    uint64_t cluster = cluster_size(file), l1 = number_at(file, 40, 8);
    uint64_t table = number_at(file, 48, 8), block = number_at(file, table, 8);
    assert_int_equal(file->len % cluster, 0);
    auto_free uint8_t *uses = must(calloc(cluster / 2, 1));
    const uint64_t fixed[] = {0, l1, table, block};
    for (EACH(at, fixed))
        uses[*at / cluster]++;
    for (uint64_t i = 0; i < number_at(file, 36, 4); i++) {
        uint64_t l2 = entry_at(file, l1, i);
        uses[l2 / cluster] += l2 != 0;
        for (uint64_t j = 0; l2 && j < cluster / 8; j++) {
            uint64_t data = entry_at(file, l2, j);
            uses[data / cluster] += data != 0;
        }
    }
    for (uint64_t i = 0; i < cluster / 2; i++) {
        assert_int_equal(uses[i], i < file->len / cluster);
        assert_int_equal(number_at(file, block + 2 * i, 2), uses[i]);
    }
}

static int create(const char *name)
{
    return open(name, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
}

static struct buf write_and_check(int64_t size, int raw_fd)
{
    auto_fd fd = create("disk");
    struct buf file = {0};
    assert_ok(qcow2_write(fd, size, raw_fd));
    assert_ok(file_read("disk", 4 * MIB, &file));
    assert_int_equal(number_at(&file, 0, 4), 0x514649fb);
    assert_int_equal(number_at(&file, 4, 4), 3);
    assert_int_equal(number_at(&file, 8, 8), 0); /* no backing file */
    assert_int_equal(number_at(&file, 24, 8), size);
    assert_int_equal(number_at(&file, 32, 4), 0); /* no encryption */
    assert_int_equal(number_at(&file, 56, 4), 1); /* clusters in the count table */
    assert_int_equal(number_at(&file, 60, 4), 0); /* no snapshots */
    assert_int_equal(number_at(&file, 72, 8), 0); /* no incompatible features */
    assert_int_equal(number_at(&file, 96, 4), 4); /* 16-bit counts */
    assert_int_equal(number_at(&file, 100, 4), 104);
    assert_int_equal(number_at(&file, 104, 8), 0); /* no extensions */
    uint64_t cluster = cluster_size(&file);
    assert_true(number_at(&file, 36, 4) * (cluster / 8) * cluster >= (uint64_t)size);
    assert_true((int64_t)file.len <= qcow2_file_size_max(size));
    check_counts(&file);
    return file;
}

static void an_empty_disk_of_any_size_is_small(void **state)
{
    static const int64_t sizes[] = {512, 512 * MIB, 512 * MIB + 512, 64 * GIB, 4096 * GIB};
    for (EACH(size, sizes)) {
        auto_buf file = write_and_check(*size, -1);
        assert_int_equal(file.len, 256 * KIB);
        assert_int_equal(disk_byte(&file, 0), -1);
        assert_int_equal(disk_byte(&file, *size - 1), -1);
    }
}

static void content_reads_back_and_zeros_take_no_room(void **state)
{
    /* Both sides of a cluster's end and of an L2 table's, and a last cluster that is partial. */
    static const int64_t places[] = {0,         64 * KIB - 1, 64 * KIB, 512 * MIB - 1,
                                     512 * MIB, 5 * GIB + 511};
    auto_fd raw = create("raw");
    for (size_t i = 0; i < ARRAY_LEN(places); i++)
        assert_ok(io_write_at(raw, bytes_of(&"abcdef"[i], 1), places[i]));
    assert_ok(io_write_at(raw, BYTES("\0\0\0\0"), MIB));

    auto_buf file = write_and_check(5 * GIB + 512, raw);
    for (size_t i = 0; i < ARRAY_LEN(places); i++)
        assert_int_equal(disk_byte(&file, places[i]), 'a' + i);
    assert_int_equal(disk_byte(&file, 1), 0);
    assert_int_equal(disk_byte(&file, MIB), -1);
    assert_int_equal(disk_byte(&file, 4 * GIB), -1);
}

static void a_cluster_of_one_repeated_byte_is_kept(void **state)
{
    auto_buf ones = {0};
    add_repeated(&ones, '\1', 64 * KIB);
    auto_fd raw = create("raw");
    assert_ok(io_write_at(raw, buf_bytes(&ones), 0));
    auto_buf file = write_and_check(MIB, raw);
    for (size_t at = 0; at <= ones.len; at++)
        assert_int_equal(disk_byte(&file, at), at < ones.len ? 1 : -1);
}

static void impossible_sizes_are_refused(void **state)
{
    static const int64_t sizes[] = {0, -512, 513, QCOW2_SIZE_MAX + 512};
    auto_fd fd = create("disk");
    for (EACH(size, sizes))
        assert_errno(qcow2_write(fd, *size, -1), EINVAL);
    assert_true(file_holds("disk", BYTES("")));
}

RUN_TESTS(TEST_IN_SCRATCH(an_empty_disk_of_any_size_is_small),
          TEST_IN_SCRATCH(content_reads_back_and_zeros_take_no_room),
          TEST_IN_SCRATCH(a_cluster_of_one_repeated_byte_is_kept),
          TEST_IN_SCRATCH(impossible_sizes_are_refused))
