/* QEMU's own tools write the layers here, and judge what we make of them. */
#include "unit.h"

#include <inttypes.h>

#include "base/process.h"
#include "disk/archive.h"
#include "disk/hash.h"
#include "disk/qcow2.h"

#define DISK (1024 * MIB + 512)
#define DEPTH 4
#define RUN(...) run((const char *[]){__VA_ARGS__, NULL})

static void run(const char *const *argv)
{
    struct error err;
    auto_buf output = {0};
    check(process_run(argv, &output, &err) == 0, "%s", err.message);
}

static int create(const char *name)
{
    return open(name, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
}

static int create_layer(const char *name, int64_t size)
{
    int fd = create(name);
    assert_ok(qcow2_write(fd, size, -1));
    return fd;
}

static int64_t bytes_used(int fd)
{
    struct stat status;
    assert_ok(fstat(fd, &status));
    return status.st_blocks * 512;
}

/* Names the layers 0 to `below` - 1 with `top` on them, as a VMM gets them. */
static const char *chain_of(size_t below, const char *top, struct buf *out)
{
    json_t *node = json_null();
    for (size_t i = 0; i <= below; i++)
        node = JSON("{ss s{ss ss} so}", "driver", "qcow2", "file", "driver", "file", "filename",
                    i < below ? PATH("%zu", i) : top, "backing", node);
    buf_add_text(out, "json:");
    json_append(node, out);
    json_decref(node);
    return buf_text(out);
}

static void assert_same_disk(size_t below, const char *top, size_t other_below, const char *other)
{
    auto_buf a = {0};
    auto_buf b = {0};
    RUN("qemu-img", "compare", chain_of(below, top, &a), chain_of(other_below, other, &b));
}

/* Around the disk's start, the end of the first L2 table, and the disk's end. */
static void scribble(size_t number, unsigned *seed)
{
    static const int64_t areas[] = {0, 511 * MIB, DISK - 2 * MIB};
    auto_buf chain = {0};
    auto_strings argv = {0};
    strings_add(&argv, "qemu-io");
    strings_add(&argv, "--discard=unmap");
    strings_add(&argv, "--cache=unsafe");
    for (int i = 0; i < 24; i++) {
        int64_t at = areas[rand_r(seed) % 3] + INT64_C(512) * (rand_r(seed) % 4096);
        int64_t len = MIN(INT64_C(512) * (1 + i * 25), DISK - at);
        const char *verbs[] = {PATH("write -P %d", 1 + rand_r(seed) % 255),
                               "write -P 0",
                               PATH("write -P %d", 1 + i),
                               "write -z",
                               "write -z -u",
                               "discard"};
        strings_printf(&argv, "-c%s %" PRId64 " %" PRId64, verbs[rand_r(seed) % 6], at, len);
    }
    strings_add(&argv, chain_of(number, PATH("%zu", number), &chain));
    run((const char *const *)argv.items);
}

static void make_chain(unsigned seed, int fds[DEPTH])
{
    for (size_t i = 0; i < DEPTH; i++) {
        fds[i] = create_layer(PATH("%zu", i), DISK);
        scribble(i, &seed);
    }
}

static void close_chain(int fds[DEPTH])
{
    for (size_t i = 0; i < DEPTH; i++)
        fd_drop(&fds[i]);
}

static void any_run_merges_into_the_same_disk(void **state)
{
    for (unsigned seed = 1; seed <= 4; seed++) {
        int fds[DEPTH];
        make_chain(seed, fds);
        for (size_t first = 0; first < DEPTH; first++) {
            struct error err;
            auto_stack stack = {0};
            auto_fd merged = create("merged");
            check(stack_open(fds + first, DEPTH - first, &stack, &err) == 0 &&
                      stack_merge(&stack, first == 0, merged, &err) == 0,
                  "seed %u: %s", seed, err.message);
            RUN("qemu-img", "check", "merged");
            assert_same_disk(DEPTH - 1, "3", first, "merged");
            /* Zeros that QEMU had the host allocate are holes only until they have been read. */
            assert_in_range(stack_measure(&stack, first == 0, &err), bytes_used(merged) - 32 * KIB,
                            lseek(merged, 0, SEEK_END));
        }
        close_chain(fds);
    }
}

static void zeros_are_marked_only_where_something_may_lie_below(void **state)
{
    auto_fd lower = create_layer("0", DISK);
    auto_fd upper = create_layer("1", DISK);
    auto_buf chain = {0};
    RUN("qemu-io", "-cwrite 0 1M", "0");
    RUN("qemu-io", "-cwrite -z -u 0 1M", chain_of(1, "1", &chain));
    for (int is_bottom = 0; is_bottom <= 1; is_bottom++) {
        struct error err;
        auto_stack stack = {0};
        auto_fd merged = create("merged");
        assert_ok(stack_open((int[]){lower, upper}, 2, &stack, &err));
        assert_ok(stack_merge(&stack, is_bottom, merged, &err));
        assert_int_equal(lseek(merged, 0, SEEK_END), (is_bottom ? 4 : 5) * CLUSTER);
    }
}

/* It needs several blocks of counts, and two clusters for their table. Its clusters are holes. */
static void the_largest_disk_is_well_formed_and_its_holes_are_not_copied(void **state)
{
    auto_fd fd = create("0");
    auto_qcow2_writer writer = {0};
    assert_ok(qcow2_begin(&writer, fd, QCOW2_SIZE_MAX));
    for (int64_t i = 0; i < 70000; i++)
        assert_true(qcow2_add(&writer, i) > 0);
    off_t last = qcow2_add(&writer, QCOW2_SIZE_MAX / CLUSTER - 1);
    assert_ok(io_write_at(fd, BYTES("\7"), last + CLUSTER - 1));
    assert_ok(qcow2_finish(&writer));
    RUN("qemu-img", "check", "0");

    struct error err;
    auto_stack stack = {0};
    auto_fd merged = create("merged");
    assert_ok(stack_open(&fd, 1, &stack, &err));
    assert_ok(stack_merge(&stack, false, merged, &err));
    RUN("qemu-img", "check", "merged");
    RUN("qemu-io", PATH("-cread -P 7 %" PRId64 " 1", QCOW2_SIZE_MAX - 1), "merged");
    assert_true(bytes_used(merged) <= bytes_used(fd));
}

static void put_number(int fd, off_t at, size_t width, uint64_t value)
{
    auto_buf bytes = {0};
    buf_add_uint(&bytes, width, value);
    assert_ok(io_write_at(fd, buf_bytes(&bytes), at));
}

static int open_one(int fd, struct error *err)
{
    auto_stack stack = {0};
    return stack_open(&fd, 1, &stack, err);
}

/* The L1 table is its cluster 3, the L2 table 4, and the data 5 and 6. */
static int create_small(void)
{
    auto_fd raw = create("raw");
    int fd = create("0");
    assert_ok(io_write_at(raw, BYTES("ab"), CLUSTER - 1));
    assert_ok(qcow2_write(fd, DISK, raw));
    return fd;
}

static void what_a_crash_leaves_is_no_damage(void **state)
{
    struct error err;
    auto_fd fd = create_small();
    put_number(fd, 2 * CLUSTER + 8, 8, 0);
    put_number(fd, 2 * CLUSTER + 100, 2, 1);
    put_number(fd, 4 * CLUSTER, 8, 5 * CLUSTER);
    assert_ok(ftruncate(fd, 9 * CLUSTER + 512));
    assert_ok(open_one(fd, &err));
    RUN("qemu-img", "create", "-fqcow2", "0", "1G");
    assert_ok(open_one(fd, &err));
}

static void anything_else_is(void **state)
{
    static const struct {
        off_t at;
        size_t width;
        uint64_t value;
        const char *words;
    } cases[] = {
        {0, 1, 'q', "not a qcow2"},
        {4, 4, 2, "version 3"},
        {8, 8, 512, "backing file"},
        {20, 4, 12, "features"},
        {24, 8, UINT64_MAX - 511, "sizes"},
        {32, 4, 1, "features"},
        {36, 4, UINT32_MAX, "sizes"},
        {40, 8, UINT64_MAX - CLUSTER + 1, "no cluster"},
        {40, 8, CLUSTER, "twice"},
        {56, 4, UINT32_MAX, "sizes"},
        {60, 4, 1, "features"},
        {72, 8, 2, "features"}, /* marked as corrupt */
        {72, 8, 4, "features"}, /* a data file */
        {100, 4, UINT32_MAX, "features"},
        {100, 4, 108, "features"},
        {104, 4, 0x44415441, "features"},
        {104, 8, UINT64_C(0x6803f857ffffffff), "features"},
        {3 * CLUSTER, 8, 4 * CLUSTER + 512, "L1"},
        {3 * CLUSTER + 8, 8, 4 * CLUSTER, "twice"},
        {4 * CLUSTER, 8, 6 * CLUSTER, "twice"},
        {4 * CLUSTER, 8, 3 * CLUSTER, "twice"},
        {4 * CLUSTER, 8, 7 * CLUSTER, "no cluster"},
        {4 * CLUSTER, 8, UINT64_C(1) << 62 | 5 * CLUSTER, "compressed"},
        {2 * DISK, 1, 1, "sizes"},
    };
    struct error err;
    for (EACH(it, cases)) {
        auto_fd fd = create_small();
        put_number(fd, it->at, it->width, it->value);
        check(open_one(fd, &err) < 0 && err.status == 400, "case %td passes", it - cases);
        assert_contains(err.message, it->words);
    }
    auto_fd fd = create_small();
    for (off_t size = 7 * CLUSTER - 1; size >= 0; size -= CLUSTER / 2) {
        assert_ok(ftruncate(fd, size));
        check(open_one(fd, &err) < 0 && err.status == 400, "%jd bytes pass", (intmax_t)size);
    }
}

static void a_flipped_bit_is_refused_or_merges_into_no_more(void **state)
{
    static const off_t areas[] = {0, 56, 3 * CLUSTER, 4 * CLUSTER};
    unsigned seed = 1, refused = 0, rounds = 500;
    for (unsigned i = 0; i < rounds; i++) {
        auto_fd fd = create_small();
        auto_fd merged = create("merged");
        off_t at = areas[rand_r(&seed) % 4] + rand_r(&seed) % 56;
        uint8_t byte;
        assert_int_equal(pread(fd, &byte, 1, at), 1);
        put_number(fd, at, 1, byte ^ 1U << rand_r(&seed) % 8);
        struct error err;
        auto_stack stack = {0};
        if (stack_open(&fd, 1, &stack, &err) < 0) {
            refused++;
            continue;
        }
        assert_ok(stack_merge(&stack, false, merged, &err));
        assert_ok(open_one(merged, &err));
        assert_true(lseek(merged, 0, SEEK_END) <= lseek(fd, 0, SEEK_END));
    }
    assert_in_range(refused, 1, rounds - 1);
}

static struct digest checksum_of(int fd)
{
    struct digest digest;
    assert_ok(checksum_file(fd, &digest));
    return digest;
}

static void a_checksum_sees_bytes_and_places_but_not_holes(void **state)
{
    auto_fd sparse = create("sparse");
    auto_fd dense = create("dense");
    auto_buf zeros = {0};
    add_repeated(&zeros, 0, MIB);
    assert_ok(io_write_at(dense, buf_bytes(&zeros), 0));
    assert_ok(ftruncate(sparse, MIB));
    put_number(sparse, 5 * CLUSTER + 9000, 1, 1);
    put_number(dense, 5 * CLUSTER + 9000, 1, 1);
    struct digest first = checksum_of(sparse);
    assert_string_equal(first.hex, checksum_of(dense).hex);
    put_number(dense, 5 * CLUSTER + 9000, 1, 0);
    put_number(dense, 6 * CLUSTER + 9000, 1, 1);
    assert_string_not_equal(first.hex, checksum_of(dense).hex);
    assert_ok(ftruncate(sparse, MIB + 1));
    assert_string_not_equal(first.hex, checksum_of(sparse).hex);
}

static int64_t unpack(int archive, struct archive_limits limits, struct error *err)
{
    auto_fd manifest = create("manifest");
    auto_fd image = create("image");
    auto_fd layer = create("layer");
    lseek(archive, 0, SEEK_SET);
    return archive_read(archive, &limits, &(struct archive_parts){manifest, image, layer}, err);
}

static void an_archive_holds_the_same_disk_or_is_refused(void **state)
{
    int fds[DEPTH];
    make_chain(9, fds);
    struct error err;
    auto_stack stack = {0};
    auto_fd image = create("source");
    auto_fd archive = create("archive");
    assert_ok(io_write_at(image, BYTES("an image"), 0));
    assert_ok(stack_open(fds, DEPTH, &stack, &err));
    assert_ok(archive_write(archive, BYTES("{}"), image, &stack, &err));
    close_chain(fds);

    struct archive_limits enough = {8, DISK, DISK};
    assert_int_equal(unpack(archive, enough, &err), DISK);
    assert_true(file_holds("manifest", BYTES("{}")) && file_holds("image", BYTES("an image")));
    RUN("qemu-img", "check", "layer");
    assert_same_disk(DEPTH - 1, "3", 0, "layer");

    assert_int_equal(unpack(archive, (struct archive_limits){7, DISK, DISK}, &err), -1);
    assert_contains(err.message, "image-size-limit");
    assert_int_equal(unpack(archive, (struct archive_limits){8, DISK - 1, DISK}, &err), -1);
    assert_contains(err.message, "disk-size");
    assert_int_equal(unpack(archive, (struct archive_limits){8, DISK, MIB}, &err), -1);
    assert_string_equal(err.message, ARCHIVE_TOO_FULL);

    off_t size = lseek(archive, 0, SEEK_END);
    for (off_t cut = size + 1; cut >= 0; cut -= cut > size - 8 ? 1 : size / 9) {
        if (cut == size)
            continue;
        assert_ok(ftruncate(archive, cut));
        check(unpack(archive, enough, &err) < 0 && err.status == 400, "%jd bytes pass",
              (intmax_t)cut);
        assert_contains(err.message, cut > size ? "follows its end" : "cut short");
    }
}

RUN_TESTS(TEST_IN_SCRATCH(any_run_merges_into_the_same_disk),
          TEST_IN_SCRATCH(zeros_are_marked_only_where_something_may_lie_below),
          TEST_IN_SCRATCH(the_largest_disk_is_well_formed_and_its_holes_are_not_copied),
          TEST_IN_SCRATCH(what_a_crash_leaves_is_no_damage), TEST_IN_SCRATCH(anything_else_is),
          TEST_IN_SCRATCH(a_flipped_bit_is_refused_or_merges_into_no_more),
          TEST_IN_SCRATCH(a_checksum_sees_bytes_and_places_but_not_holes),
          TEST_IN_SCRATCH(an_archive_holds_the_same_disk_or_is_refused))
