#include "store/libpq.h"

#include <dlfcn.h>

#include "base/thread.h"

struct libpq pq;

int libpq_load(struct error *err)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool is_loaded;
    HOLD(&lock);
    if (is_loaded)
        return 0;
    void *library = dlopen("libpq.so.5", RTLD_NOW | RTLD_LOCAL);
    is_loaded = library;
#define FIND(name) is_loaded = is_loaded && (pq.name = dlsym(library, "PQ" #name));
    LIBPQ_FUNCTIONS(FIND)
    return is_loaded ? 0 : fail_internal(err, "install the package libpq5: %s", dlerror());
}
