#include "storage/layers_draft.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/text.h"
#include "storage/layers_check.h"
#include "storage/layers_pins.h"

int layer_draft_begin(struct core *core, struct layer_draft *ret, struct error *err)
{
    int fd = open(HOME_LAYERS(&core->host.home), O_RDWR | O_TMPFILE | O_CLOEXEC, 0400);
    if (fd < 0)
        return fail_internal(err, "create a layer: %m");
    *ret = (struct layer_draft){.core = core, .fd = fd};
    id_generate(LAYER_FILE_PREFIX, ret->file);
    HOLD(&pins_lock);
    pin_add(ret->file);
    return 0;
}

int layer_draft_publish(struct layer_draft *draft, struct layer *row, struct error *err)
{
    const char *path = HOME_LAYER(&draft->core->host.home, draft->file);
    const char *nameless = PATH("/proc/self/fd/%d", draft->fd);
    /* The file's count of links is part of what fsync makes durable. */
    if (fdatasync(draft->fd) < 0 ||
        linkat(AT_FDCWD, nameless, AT_FDCWD, path, AT_SYMLINK_FOLLOW) < 0 || fsync(draft->fd) < 0 ||
        file_sync_parent(path) < 0)
        return fail_internal(err, "save %s: %m", path);
    TEXT_COPY(row->file, draft->file);
    TEXT_COPY(row->node_id, draft->core->node_id);
    *row->object = '\0';
    return layer_describe(draft->core, row, true, err);
}

void layer_draft_end(struct layer_draft *draft)
{
    if (!draft->core)
        return;
    fd_drop(&draft->fd);
    if (!draft->is_stored)
        pin_doom(draft->core, draft->file);
    pin_drop(draft->core, draft->file);
}
