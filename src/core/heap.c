#include "core/heap.h"

#include <malloc.h>

/* More than one start leaves, so that the next finds its pages still there. */
#define GROWTH_KIB 1024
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

int heap_chore(struct core *core, struct error *err)
{
    static int64_t trimmed_kib;
    if (is_idle(core) && resident_kib() > trimmed_kib + GROWTH_KIB) {
        store_drop_caches(core->store);
        malloc_trim(0);
        trimmed_kib = resident_kib();
    }
    return 0;
}
