#include "broker/recent.h"

#include "base/text.h"

void recent_init(struct recent *recent, void *(*share)(void *), void (*drop)(void *))
{
    *recent = (struct recent){.share = share, .drop = drop, .mutex = PTHREAD_MUTEX_INITIALIZER};
}

static void clear(const struct recent *recent, struct recent_entry *entry)
{
    if (entry->name)
        recent->drop(entry->value);
    free(TAKE(entry->name));
}

void recent_free(struct recent *recent)
{
    for (size_t i = 0; i < RECENT_SIZE; i++)
        clear(recent, &recent->entries[i]);
}

static struct recent_entry *find(struct recent *recent, const char *name)
{
    for (size_t i = 0; i < RECENT_SIZE && recent->entries[i].name; i++)
        if (text_equal(recent->entries[i].name, name))
            return &recent->entries[i];
    return NULL;
}

void *recent_get(struct recent *recent, const char *name)
{
    HOLD(&recent->mutex);
    struct recent_entry *entry = find(recent, name);
    return entry ? recent->share(entry->value) : NULL;
}

void recent_put(struct recent *recent, const char *name, void *value)
{
    HOLD(&recent->mutex);
    struct recent_entry *entry = find(recent, name);
    if (!entry)
        entry = &recent->entries[recent->oldest++ % RECENT_SIZE];
    clear(recent, entry);
    *entry = (struct recent_entry){must(strdup(name)), recent->share(value)};
}
