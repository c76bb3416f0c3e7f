#include "cluster/arrears.h"

#include "base/text.h"

struct debt {
    struct debt *next;
    arrears_task *task;
    char id[ID_SIZE];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct debt *first, **end = &first;

static void append(struct debt *debt)
{
    HOLD(&lock);
    debt->next = NULL;
    *end = debt;
    end = &debt->next;
}

static struct debt *take_first(void)
{
    HOLD(&lock);
    struct debt *debt = first;
    if (debt && !(first = debt->next))
        end = &first;
    return debt;
}

void arrears_add(arrears_task *task, const char *id)
{
    struct debt *debt = NEW(struct debt);
    debt->task = task;
    TEXT_COPY(debt->id, id);
    append(debt);
}

/* Once this node has had the writers' turn, a commit in doubt has either happened or never will. */
static int outwait_commits(struct core *core, struct error *err)
{
    auto_db db = store_begin(core->store, err);
    return db ? 0 : -1;
}

int arrears_pay(struct core *core, struct error *err)
{
    for (struct debt *debt; (debt = take_first()); free(debt)) {
        if (outwait_commits(core, err) < 0 || debt->task(core, debt->id, err) < 0) {
            append(debt);
            return -1;
        }
    }
    return 0;
}
