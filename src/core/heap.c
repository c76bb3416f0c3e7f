#include "core/heap.h"

#include <malloc.h>

/* More than one start leaves, so that the next finds its pages and statements still there. */
#define CHANGE_KIB 3072
#define ARENAS_MAX 8

/* glibc would make eight arenas for each core, and each keeps free pages that no trim can reach. */
void heap_open(void)
{
    mallopt(M_ARENA_MAX, (int)MIN(sysconf(_SC_NPROCESSORS_ONLN), ARENAS_MAX));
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
        (resident_kib() < was_resident + CHANGE_KIB && in_use_kib() > was_in_use - CHANGE_KIB))
        return 0;
    store_drop_caches(core->store);
    was_in_use = in_use_kib();
    malloc_trim(0);
    was_resident = resident_kib();
    return 0;
}
