#include "node/heap.h"

#include <malloc.h>

/* More than one start leaves, so that the next finds its pages and statements still there. */
#define RISE_KIB 3072
/* A burst ends in steps, as its last requests and connections do, and each frees a little. */
#define FALL_KIB 128
#define ARENAS_MAX 8

/*
 * No trim reaches the free pages at the top of a thread's arena. glibc would make eight arenas for
 * each core, and let each keep twice the largest block that was ever freed, up to 64 MiB.
 */
void heap_open(void)
{
    mallopt(M_ARENA_MAX, (int)MIN(sysconf(_SC_NPROCESSORS_ONLN), ARENAS_MAX));
    mallopt(M_MMAP_THRESHOLD, (int)MIB);
    mallopt(M_TRIM_THRESHOLD, (int)(256 * KIB));
}

static int64_t resident_kib(void)
{
    int64_t kib = 0;
    file_read_number("/proc/self/status", "RssAnon:", &kib);
    return kib;
}

static bool is_idle(struct core *core)
{
    HOLD(&core->lock);
    return core->admitted == 0;
}

static int64_t in_use_kib(void)
{
    return (int64_t)mallinfo2().uordblks / KIB;
}

int heap_chore(struct core *core, struct error *err)
{
    /* After the last trim. That may have come in the midst of a burst, which has ended since. */
    static int64_t was_resident, was_in_use;
    if (!is_idle(core) ||
        (resident_kib() < was_resident + RISE_KIB && in_use_kib() > was_in_use - FALL_KIB))
        return 0;
    store_drop_caches(core->store);
    was_in_use = in_use_kib();
    malloc_trim(0);
    was_resident = resident_kib();
    return 0;
}
