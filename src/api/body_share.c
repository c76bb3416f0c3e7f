#include "api/body_share.h"

#include "base/json.h"
#include "base/thread.h"

#define TOTAL_MAX (384 * MIB)
#define HOLDER_MAX (TOTAL_MAX / 2)
/* A holder gets so much whatever the others have. Only the operator makes holders. */
#define HOLDER_RESERVE (8 * MIB)
/* The limit on connections bounds these, so a flood of large bodies shuts no usual call out. */
#define UNCOUNTED_MAX (64 * KIB)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static json_t *by_holder;
static int64_t total;

static bool try_add(const char *holder, int64_t change)
{
    HOLD(&lock);
    if (!by_holder)
        by_holder = must(json_object());
    int64_t held = json_int_at(by_holder, holder) + change;
    if (change > 0 && (held > HOLDER_MAX || (held > HOLDER_RESERVE && total + change > TOTAL_MAX)))
        return false;
    total += change;
    if (held > 0)
        json_put_int(by_holder, holder, held);
    else
        json_object_del(by_holder, holder);
    return true;
}

int body_share_resize(struct body_share *share, size_t bytes, struct error *err)
{
    size_t counted = bytes > UNCOUNTED_MAX ? bytes : 0;
    int64_t change = (int64_t)counted - (int64_t)share->bytes;
    if (change != 0 && !try_add(share->holder, change))
        return fail(err, 429, "too_many_large_requests",
                    "too many requests with large bodies are under way");
    share->bytes = counted;
    return 0;
}

void body_share_release(struct body_share *share)
{
    body_share_resize(share, 0, &(struct error){0});
}
