#include "storage/mountable.h"

#define fail_needs_microvm(err, ...) fail(err, 400, "disk_needs_microvm", __VA_ARGS__)

static bool may_mount(enum isolation isolation, const struct chain *chain)
{
    for (size_t i = 0; isolation == ISOLATION_CONTAINER && i < chain->count; i++)
        if (!chain->layers[i].by_container)
            return false;
    return true;
}

int mountable_check_snapshot(enum isolation isolation, const struct snapshot *snapshot,
                             const struct chain *chain, struct error *err)
{
    if (may_mount(isolation, chain))
        return 0;
    return fail_needs_microvm(err,
                              "a container cannot use a disk that a microVM wrote or that was "
                              "imported; `sandlot image commit %s IMAGE` reads it in a microVM, "
                              "and makes an image that a container can start from. A project with "
                              "isolation = microvm can use it as it is",
                              snapshot->id);
}

int mountable_check_drive(enum isolation isolation, const struct drive *drive,
                          const struct chain *chain, struct error *err)
{
    if (may_mount(isolation, chain))
        return 0;
    return fail_needs_microvm(err,
                              "a container cannot use the drive \"%s\", which a microVM wrote; "
                              "copy its files into a microVM's own disk, and make an image of that "
                              "with `sandlot image commit`",
                              drive->name);
}

int mountable_check_image(enum isolation isolation, const struct image *image, struct error *err)
{
    if (isolation != ISOLATION_CONTAINER || !image->is_imported)
        return 0;
    return fail_needs_microvm(err, "a container cannot use an image that came with an imported "
                                   "snapshot; `sandlot image commit` on that snapshot reads it in "
                                   "a microVM, and makes one that it can");
}
