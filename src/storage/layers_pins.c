#include "storage/layers_pins.h"

#include <fcntl.h>

pthread_mutex_t pins_lock = PTHREAD_MUTEX_INITIALIZER;

/* By file: {"count", "doomed"}. */
static json_t *pins;

void pin_add(const char *file)
{
    if (!pins)
        pins = must(json_object());
    if (!json_object_get(pins, file))
        json_object_set_new(pins, file, json_object());
    json_t *pin = json_object_get(pins, file);
    json_put_int(pin, "count", json_int_at(pin, "count") + 1);
}

bool pin_exists(const char *file)
{
    HOLD(&pins_lock);
    return json_object_get(pins, file) != NULL;
}

/* Returns whether the file is to go now. Unlinking can take long, so it is not done in here. */
static bool change(const char *file, int64_t dropped, bool doom)
{
    HOLD(&pins_lock);
    json_t *pin = json_object_get(pins, file);
    int64_t count = json_int_at(pin, "count") - dropped;
    doom = doom || json_bool_at(pin, "doomed");
    if (count > 0)
        json_object_set_new(pins, file,
                            JSON("{sI sb}", "count", (json_int_t)count, "doomed", doom));
    else
        json_object_del(pins, file);
    return doom && count <= 0;
}

void pin_drop(const struct core *core, const char *file)
{
    if (change(file, 1, false))
        unlink(HOME_LAYER(&core->host.home, file));
}

void pin_doom(const struct core *core, const char *file)
{
    if (change(file, 0, true))
        unlink(HOME_LAYER(&core->host.home, file));
}

bool pin_unlink_if_free(const struct core *core, const char *file)
{
    const char *path = HOME_LAYER(&core->host.home, file);
    /* Its blocks are freed when this closes, after the lock is given up. */
    auto_fd fd = open(path, O_PATH | O_CLOEXEC);
    HOLD(&pins_lock);
    return fd >= 0 && !json_object_get(pins, file) && unlink(path) == 0;
}

int layer_pin(struct core *core, const char *id, struct pinned_layer *ret, struct error *err)
{
    auto_db db = store_read(core->store);
    HOLD(&pins_lock);
    int found = db_get_by_key(db, &layer_table, id, &ret->row, err);
    if (found > 0) {
        pin_add(ret->row.file);
        ret->core = core;
    }
    return found;
}

void layer_unpin(struct pinned_layer *pinned)
{
    if (pinned->core)
        pin_drop(pinned->core, pinned->row.file);
}
