#include "unit.h"

#include "jail/cgroup.h"
#include "keeper/samples.h"

static void the_ring_keeps_the_latest(void **state)
{
    static struct samples samples;
    auto_json *none = samples_after(&samples, 0);
    assert_json(none, "[]");
    const int64_t last = 2 * SAMPLES_KEPT + 7;
    for (int64_t time = 1; time <= last; time++)
        samples_add(&samples, (struct sample){.time = time});
    auto_json *all = samples_after(&samples, 0);
    assert_int_equal(json_array_size(all), SAMPLES_KEPT);
    for (size_t i = 0; i < SAMPLES_KEPT; i++)
        assert_int_equal(json_int_at(json_array_get(all, i), "time"), last - SAMPLES_KEPT + 1 + i);
}

static void only_later_ones_are_given(void **state)
{
    static struct samples samples;
    samples_add(&samples, (struct sample){10, 1, 2, 3, 4});
    samples_add(&samples, (struct sample){20, 5, 6, 7, 8});
    samples_add(&samples, (struct sample){30, 0, 9, 9, 9});
    auto_json *later = samples_after(&samples, 10);
    assert_json(later,
                "[{'time': 20, 'memoryBytes': 5, 'cpuMs': 6, 'ingressBytes': 7, 'egressBytes': 8},"
                " {'time': 30, 'cpuMs': 9, 'ingressBytes': 9, 'egressBytes': 9}]");
}

/* A host has one version or the other, so the end-to-end tests meet only one. */
static void memory_is_read_from_either_cgroup_version(void **state)
{
    struct cgroup cgroup = {.unified = true};
    assert_int_equal(cgroup_written_bytes(&cgroup), 0);
    TEXT_COPY(cgroup.dirs[CGROUP_MEMORY], ".");
    put_file("memory.stat", BYTES("anon_thp 1\nanon 4096\nfile 7\nshmem_thp 1\nshmem 8192\n"));
    assert_int_equal(cgroup_written_bytes(&cgroup), 12288);
    cgroup.unified = false;
    put_file("memory.stat", BYTES("rss 1\nshmem 1\ntotal_cache 7\ntotal_rss_huge 1\n"
                                  "total_rss 100\ntotal_shmem 20\n"));
    assert_int_equal(cgroup_written_bytes(&cgroup), 120);
}

RUN_TESTS(TEST(the_ring_keeps_the_latest), TEST(only_later_ones_are_given),
          TEST_IN_SCRATCH(memory_is_read_from_either_cgroup_version))
