/* A volume must show what a copy in memory does, and leave files that our merge and QEMU accept. */
#include "unit.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/resource.h>

#include "base/process.h"
#include "disk/qcow2.h"
#include "disk/volume.h"

#define DISK (1024 * MIB + 4 * KIB)
#define AREA (512 * KIB)
#define DEPTH_MAX 64
/* What one slice of the tables covers, and more of them than a volume keeps. */
#define SLICE_SPAN (32 * MIB)
#define MANY_SLICES 5000

/* Around the disk's start, the ends of the first slice and the first table, and the disk's end. */
static const int64_t areas[] = {0, SLICE_SPAN - AREA / 2, 512 * MIB - AREA / 2, DISK - AREA};

struct model {
    uint8_t areas[ARRAY_LEN(areas)][AREA];
};

/* Its layers are the files 0 to `count` - 1. */
struct rig {
    struct volume volume;
    int64_t size;
    size_t count;
};

static void rig_close(struct rig *rig)
{
    volume_close(&rig->volume);
}
#define auto_rig CLEANUP(rig_close) struct rig

static int open_layer(size_t number, int mode)
{
    return open(PATH("%zu", number), mode | O_CLOEXEC, 0600);
}

static int add_layer(struct rig *rig)
{
    int fd = open_layer(rig->count++, O_RDWR | O_CREAT | O_TRUNC);
    assert_ok(qcow2_write(fd, rig->size, -1));
    return fd;
}

static void open_sealed(size_t count, int *fds)
{
    assert_true(count < DEPTH_MAX);
    for (size_t i = 0; i < count; i++)
        fds[i] = open_layer(i, O_RDONLY);
}

/* Drops what was not committed, as a crash would. To be written, it gets a new top. */
static void reopen(struct rig *rig, bool is_writable)
{
    struct error err;
    int fds[DEPTH_MAX];
    volume_close(&rig->volume);
    open_sealed(rig->count, fds);
    if (is_writable) {
        int top = add_layer(rig);
        fds[rig->count - 1] = top;
    }
    check(volume_open(fds, rig->count, is_writable, &rig->volume, &err) == 0, "%s", err.message);
}

static struct rig rig_of(int64_t size)
{
    struct rig rig = {.size = size};
    reopen(&rig, true);
    return rig;
}

static void cover(struct rig *rig)
{
    struct error err;
    int reader = open_layer(rig->count - 1, O_RDONLY);
    check(volume_cover(&rig->volume, add_layer(rig), reader, &err) == 0, "%s", err.message);
}

/* Leaves it read-only, with one layer. */
static void merge(struct rig *rig)
{
    struct error err;
    reopen(rig, false);
    auto_fd merged = open("merged", O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    check(stack_merge(&rig->volume.stack, true, merged, &err) == 0, "%s", err.message);
    assert_ok(rename("merged", "0"));
    rig->count = 1;
    reopen(rig, false);
}

#define RUN(...) run((const char *[]){__VA_ARGS__, NULL})
static void run(const char *const *argv)
{
    struct error err;
    auto_buf output = {0};
    check(process_run(argv, &output, &err) == 0, "%s", err.message);
}

static void check_top_with_qemu(const struct rig *rig)
{
    RUN("qemu-img", "check", PATH("%zu", rig->count - 1));
}

static void fill(struct rig *rig, uint8_t byte, size_t len, int64_t offset)
{
    auto_buf data = {0};
    add_repeated(&data, (char)byte, len);
    assert_ok(volume_write(&rig->volume, buf_bytes(&data), offset));
}

static void assert_filled(struct rig *rig, uint8_t byte, size_t len, int64_t offset)
{
    auto_buf expected = {0};
    auto_free uint8_t *found = must(malloc(len));
    add_repeated(&expected, (char)byte, len);
    assert_ok(volume_read(&rig->volume, found, len, offset));
    check(memcmp(found, expected.data, len) == 0, "at %" PRId64 " is not all %d", offset, byte);
}

static void assert_shows(struct rig *rig, const struct model *model)
{
    static uint8_t found[AREA];
    for (size_t i = 0; i < ARRAY_LEN(areas); i++) {
        assert_ok(volume_read(&rig->volume, found, AREA, areas[i]));
        check(memcmp(found, model->areas[i], AREA) == 0, "area %zu differs", i);
    }
}

/* Half of the changes are of whole clusters, or as near as the area allows. */
static void change_at_random(struct rig *rig, struct model *model, unsigned *seed)
{
    size_t area = (size_t)rand_r(seed) % ARRAY_LEN(areas);
    int64_t grain = rand_r(seed) % 2 ? CLUSTER : 512;
    int64_t start = rand_r(seed) % AREA / grain * grain;
    int64_t wanted = (1 + rand_r(seed) % (2 * CLUSTER / grain)) * grain;
    size_t len = (size_t)MIN(wanted, AREA - start);
    uint8_t *bytes = memset(model->areas[area] + start, 0, len);
    int64_t offset = areas[area] + start;
    int kind = rand_r(seed) % 5;
    for (size_t i = 0; kind >= 3 && i < len; i += 97)
        bytes[i] = (uint8_t)rand_r(seed);
    if (kind < 2)
        assert_ok(volume_clear(&rig->volume, (struct extent){offset, offset + (off_t)len}));
    else
        assert_ok(volume_write(&rig->volume, bytes_of(bytes, len), offset));
}

static void random_changes_read_back_through_covers_reopening_and_merges(void **state)
{
    for (unsigned run = 1; run <= 4; run++) {
        unsigned seed = run;
        auto_rig rig = rig_of(DISK);
        auto_free struct model *model = NEW(struct model);
        for (int round = 0; round < 24; round++) {
            for (int changes = rand_r(&seed) % 16; changes > 0; changes--)
                change_at_random(&rig, model, &seed);
            assert_shows(&rig, model);
            int next = rand_r(&seed) % 8;
            if (next < 2) {
                cover(&rig);
                continue;
            }
            assert_ok(volume_commit(&rig.volume));
            if (next < 5)
                continue;
            check_top_with_qemu(&rig);
            if (next == 7)
                merge(&rig);
            reopen(&rig, true);
        }
        assert_ok(volume_commit(&rig.volume));
        merge(&rig);
        assert_shows(&rig, model);
    }
}

static void a_crash_keeps_all_that_was_committed(void **state)
{
    auto_rig rig = rig_of(DISK);
    fill(&rig, 1, 2 * CLUSTER, 0);
    cover(&rig);
    fill(&rig, 2, 4 * KIB, 4 * KIB);
    assert_ok(volume_commit(&rig.volume));
    fill(&rig, 3, 4 * KIB, CLUSTER);
    fill(&rig, 3, 4 * KIB, DISK - 4 * KIB);
    merge(&rig);
    assert_filled(&rig, 1, 4 * KIB, 0);
    assert_filled(&rig, 2, 4 * KIB, 4 * KIB);
    assert_filled(&rig, 1, 2 * CLUSTER - 8 * KIB, 8 * KIB);
    assert_filled(&rig, 0, 4 * KIB, DISK - 4 * KIB);
}

/* Zeros take a cluster in the file, but no room. */
static void a_layer_grows_past_its_first_block_of_counts(void **state)
{
    const int64_t clusters = 2 * COUNTS_PER_BLOCK + 100;
    auto_rig rig = rig_of(5 * GIB);
    for (int64_t i = 0; i < clusters; i++) {
        fill(&rig, i % 1000 == 0 ? (uint8_t)(1 + i / 1000) : 0, 512, i * CLUSTER);
        /* One block fills up between two commits, and the other just before one. */
        if (i == 1000 || rig.volume.clusters == 2 * COUNTS_PER_BLOCK) {
            assert_ok(volume_commit(&rig.volume));
            check_top_with_qemu(&rig);
        }
    }
    assert_ok(volume_commit(&rig.volume));
    assert_true(rig.volume.clusters > clusters);
    check_top_with_qemu(&rig);
    RUN("qemu-io", "-r", PATH("-cread -P 66 %" PRId64 " 512", 65000 * CLUSTER), "0");
    merge(&rig);
    for (int64_t i = 0; i < clusters; i += 1000)
        assert_filled(&rig, (uint8_t)(1 + i / 1000), 512, i * CLUSTER);
}

/* The pointer to the next block of counts is written at once, and leads past the file's end. */
static void a_crash_just_after_a_block_of_counts_is_begun_does_no_damage(void **state)
{
    auto_rig rig = rig_of(3 * GIB);
    fill(&rig, 1, 512, 0);
    assert_ok(volume_commit(&rig.volume));
    for (int64_t i = 1; rig.volume.clusters <= COUNTS_PER_BLOCK; i++)
        fill(&rig, 0, 512, i * CLUSTER);
    RUN("qemu-io", "-r", "-cread -P 1 0 512", "0");
    merge(&rig);
    assert_filled(&rig, 1, 512, 0);
}

static void slices_that_are_dropped_lose_nothing(void **state)
{
    auto_rig rig = rig_of(MANY_SLICES * SLICE_SPAN);
    for (int64_t i = 0; i < MANY_SLICES; i++)
        if (i % 50 == 0)
            fill(&rig, 1, 1024, i * SLICE_SPAN);
    cover(&rig);
    for (int64_t i = 0; i < MANY_SLICES; i++) {
        assert_filled(&rig, i % 50 == 0, 1024, i * SLICE_SPAN);
        if (i % 25 == 0)
            fill(&rig, 2, 512, i * SLICE_SPAN);
    }
    assert_true(rig.volume.loaded_count < MANY_SLICES);
    for (int pass = 0; pass < 2; pass++) {
        for (int64_t i = 0; i < MANY_SLICES; i += 25) {
            assert_filled(&rig, 2, 512, i * SLICE_SPAN);
            assert_filled(&rig, i % 50 == 0, 512, i * SLICE_SPAN + 512);
        }
        assert_ok(volume_commit(&rig.volume));
        reopen(&rig, false);
    }
    check_top_with_qemu(&rig);
}

static int64_t top_bytes_used(const struct rig *rig)
{
    struct stat status;
    assert_ok(stat(PATH("%zu", rig->count - 1), &status));
    return status.st_blocks * 512;
}

static void clearing_gives_room_back_and_takes_none(void **state)
{
    auto_rig rig = rig_of(DISK);
    fill(&rig, 1, 4 * MIB, 0);
    cover(&rig);
    fill(&rig, 2, 4 * MIB, 4 * MIB);
    assert_ok(volume_commit(&rig.volume));
    assert_true(top_bytes_used(&rig) >= 4 * MIB);
    assert_ok(volume_clear(&rig.volume, (struct extent){0, DISK}));
    assert_ok(volume_commit(&rig.volume));
    assert_true(top_bytes_used(&rig) < MIB);
    merge(&rig);
    assert_filled(&rig, 0, 8 * MIB, 0);
}

static void what_is_beyond_the_disk_or_read_only_is_refused(void **state)
{
    struct error err;
    uint8_t two[2];
    auto_rig rig = rig_of(DISK);
    fill(&rig, 1, 1, DISK - 1);
    assert_errno(volume_write(&rig.volume, BYTES("ab"), DISK - 1), EINVAL);
    assert_errno(volume_read(&rig.volume, two, 2, DISK - 1), EINVAL);
    assert_errno(volume_read(&rig.volume, two, 2, -1), EINVAL);
    assert_errno(volume_clear(&rig.volume, (struct extent){0, DISK + 1}), EINVAL);

    struct rig larger = {.size = 2 * DISK, .count = 9};
    assert_int_equal(volume_cover(&rig.volume, add_layer(&larger), open_layer(0, O_RDONLY), &err),
                     -1);
    assert_contains(err.message, "does not fit");

    reopen(&rig, false);
    assert_errno(volume_write(&rig.volume, BYTES("a"), 0), EROFS);
    assert_errno(volume_clear(&rig.volume, (struct extent){0, DISK}), EROFS);
    assert_filled(&rig, 1, 1, DISK - 1);
}

/* A limit on the size of files stands in for a full disk. */
static void writes_that_fail_leave_a_sound_layer(void **state)
{
    struct rlimit usual;
    auto_rig rig = rig_of(DISK);
    auto_buf data = {0};
    add_repeated(&data, 2, CLUSTER);
    fill(&rig, 1, CLUSTER, 0);
    int64_t clusters = rig.volume.clusters;
    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){(rlim_t)(clusters * CLUSTER + 512), usual.rlim_max});
    int failures = 0;
    for (int i = 0; i < 10; i++)
        failures += volume_write(&rig.volume, buf_bytes(&data), CLUSTER) < 0 && errno == EFBIG;
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_int_equal(failures, 10);
    assert_int_equal(rig.volume.clusters, clusters);

    /* It gets the cluster that those began to fill. */
    fill(&rig, 3, 512, 2 * CLUSTER + 512);
    assert_ok(volume_commit(&rig.volume));
    check_top_with_qemu(&rig);
    reopen(&rig, false);
    assert_filled(&rig, 1, CLUSTER, 0);
    assert_filled(&rig, 0, CLUSTER + 512, CLUSTER);
    assert_filled(&rig, 3, 512, 2 * CLUSTER + 512);
}

RUN_TESTS(TEST_IN_SCRATCH(random_changes_read_back_through_covers_reopening_and_merges),
          TEST_IN_SCRATCH(a_crash_keeps_all_that_was_committed),
          TEST_IN_SCRATCH(a_layer_grows_past_its_first_block_of_counts),
          TEST_IN_SCRATCH(a_crash_just_after_a_block_of_counts_is_begun_does_no_damage),
          TEST_IN_SCRATCH(slices_that_are_dropped_lose_nothing),
          TEST_IN_SCRATCH(clearing_gives_room_back_and_takes_none),
          TEST_IN_SCRATCH(what_is_beyond_the_disk_or_read_only_is_refused),
          TEST_IN_SCRATCH(writes_that_fail_leave_a_sound_layer))
