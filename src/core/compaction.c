#include "core/compaction.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct strings requested;

void compaction_request(struct core *core, const char *layer_id)
{
    (void)core;
    HOLD(&lock);
    strings_add(&requested, layer_id);
}
