/*
 * tar2sqfs keeps a folder as a sorted list, and searches it from the front for each step of a path.
 * Names go out in descending order, so that the one it looks for is always the first.
 */
#include "oci/pack.h"

#include <search.h>

#include "base/io.h"
#include "base/text.h"

/* SquashFS has one table for both kinds. */
#define IDS_MAX 65535

struct packer {
    int fd;
    struct meter *meter;
    struct tar_entry entry;
    struct buf pending;
    void *ids; /* for tsearch */
    size_t id_count;
    struct error *err;
};

static void packer_free(struct packer *packer)
{
    buf_free(&packer->pending);
    tdestroy(packer->ids, free);
}

static int compare_ids(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(uint32_t));
}

static int count_id(struct packer *packer, uint32_t id)
{
    if (tfind(&id, &packer->ids, compare_ids))
        return 0;
    if (++packer->id_count > IDS_MAX)
        return fail_input(packer->err, "the image has more than %d user and group ids", IDS_MAX);
    must(tsearch(memcpy(NEW(uint32_t), &id, sizeof id), &packer->ids, compare_ids));
    return 0;
}

static int flush_above(struct packer *packer, size_t threshold)
{
    if (packer->pending.len <= threshold)
        return 0;
    if (io_write_all(packer->fd, buf_bytes(&packer->pending), NO_DEADLINE) < 0)
        return fail_internal(packer->err, "write to tar2sqfs: %m");
    buf_clear(&packer->pending);
    return 0;
}

static void add_header(struct packer *packer, const struct node *node)
{
    const struct inode *inode = node->inode;
    struct tar_entry *entry = &packer->entry;
    *entry = (struct tar_entry){
        .type = inode->packed_as ? TAR_HARD_LINK : inode->type,
        .name = "./",
        .mode = inode->mode,
        .mtime = inode->mtime,
        .uid = inode->uid,
        .gid = inode->gid,
        .device_major = inode->device_major,
        .device_minor = inode->device_minor,
    };
    if (node->depth > 0)
        tree_path_of(node, entry->name);
    if (inode->packed_as) {
        tree_path_of(inode->packed_as, entry->link);
    } else {
        TEXT_COPY(entry->link, inode->link ?: "");
        entry->size = inode->content.size;
        entry->xattrs = inode->xattrs;
    }
    tar_add_header(&packer->pending, entry);
}

static int add_content(struct packer *packer, struct span content)
{
    for (struct span rest = content; rest.size > 0;) {
        meter_advance(packer->meter, MIN(rest.size, SPOOL_CHUNK));
        if (span_take(&rest, SPOOL_CHUNK, &packer->pending, packer->err) < 0 ||
            flush_above(packer, SPOOL_CHUNK) < 0)
            return -1;
    }
    span_release(content);
    tar_add_padding(&packer->pending, content.size);
    return 0;
}

static int pack_node(struct node *node, void *context)
{
    struct packer *packer = context;
    struct inode *inode = node->inode;
    /* To overlayfs this is a whiteout: it could never be seen, but a listing might name it. */
    if (inode->type == TAR_CHARACTER_DEVICE && inode->device_major == 0 && inode->device_minor == 0)
        return 0;
    if (count_id(packer, inode->uid) < 0 || count_id(packer, inode->gid) < 0)
        return -1;
    add_header(packer, node);
    if (!inode->packed_as) {
        inode->packed_as = node;
        if (add_content(packer, inode->content) < 0)
            return -1;
    }
    return flush_above(packer, SPOOL_CHUNK) < 0 ? -1 : tree_each_child(node, pack_node, packer);
}

/* Hard links make it too large, which is good enough for a progress bar. */
static int add_size(struct node *node, void *total)
{
    int64_t *sum = total;
    *sum = MIN(*sum + node->inode->content.size, INT64_MAX / 2);
    return tree_each_child(node, add_size, total);
}

int pack_tree(const struct tree *tree, int fd, struct meter *meter, struct error *err)
{
    CLEANUP(packer_free) struct packer packer = {.fd = fd, .meter = meter, .err = err};
    int64_t total = 0;
    add_size(tree->root, &total);
    meter_begin(meter, true, MIN(total, meter->unpacked));
    if (pack_node(tree->root, &packer) < 0)
        return -1;
    meter_advance(meter, meter->total - meter->done);
    tar_add_end(&packer.pending);
    return flush_above(&packer, 0);
}
