/*
 * A layer is read to its end before the tree changes. Then its whiteouts act, on a tree that holds
 * only the lower layers, and then its entries are put in. So the place of a whiteout in the stream
 * does not matter, and none can touch a file of its own layer.
 */
#include "oci/layer.h"

#include "base/text.h"
#include "oci/content.h"
#include "oci/source.h"

#define WHITEOUT ".wh."
#define OPAQUE WHITEOUT WHITEOUT ".opq"
#define OVERLAY_XATTR "trusted.overlay."
#define XATTR_OVERHEAD 24
#define DEVICE_MAJOR_MAX 0xfff
#define DEVICE_MINOR_MAX 0xfffff

struct change {
    const char *path;
    /* For a hard link: what its target was in the lower layers, if anything. */
    struct inode *inode;
    const char *link_target;
    /* For a whiteout, whose `path` is its folder. */
    const char *hidden_name;
    struct node *folder;
};

struct layer {
    struct tree *tree;
    struct meter *meter;
    struct source *source;
    bool is_of_image, may_end;
    struct tar_reader reader;
    struct tar_extras extras;
    struct buf changes;
};

static void layer_free(struct layer *layer)
{
    source_close(&layer->source);
    tar_extras_free(&layer->extras);
    buf_free(&layer->changes);
}

/* Some builders leave out the last padding and the end marker. The diff_id shows a real cut. */
static ssize_t read_stream(void *context, void *into, size_t len, struct error *err)
{
    const struct layer *layer = context;
    ssize_t n = source_read(layer->source, into, len, err);
    if (n != 0 || !layer->may_end)
        return n;
    memset(into, 0, len);
    return (ssize_t)len;
}

static bool squashfs_holds(const char *xattr)
{
    const char *rest = text_after(xattr, "user.")
                           ?: text_after(xattr, "trusted.") ?: text_after(xattr, "security.");
    return rest && *rest;
}

static int keep_xattrs(struct tree *tree, struct bytes list, struct bytes *ret, struct error *err)
{
    auto_buf kept = {0};
    auto_buf stored = {0};
    const char *name;
    size_t size = 0;
    for (struct bytes value; tar_pair_take(&list, &name, &value); buf_clear(&stored)) {
        if (!squashfs_holds(name))
            continue;
        /* The guest's overlayfs does not act on this escaped form, and shows the original. */
        const char *rest = text_after(name, OVERLAY_XATTR);
        buf_printf(&stored, "%s%s", rest ? OVERLAY_XATTR "overlay." : "", rest ?: name);
        size += stored.len + value.len + XATTR_OVERHEAD;
        if (stored.len > XATTR_NAME_MAX || size > LAYER_XATTRS_MAX)
            return fail_input(err, "its extended attributes are too large");
        tar_pair_add(&kept, stored.data, value);
    }
    if (kept.len > 0)
        *ret = bytes_of(tree_keep(tree, kept.data, kept.len), kept.len);
    return 0;
}

static const char *keep_text(struct tree *tree, const char *text)
{
    return tree_keep(tree, text, strlen(text));
}

static int read_inode(struct layer *layer, const struct tar_entry *entry, struct inode **ret,
                      struct error *err)
{
    struct tree *tree = layer->tree;
    struct inode inode = {
        .type = entry->type,
        .mode = entry->mode,
        .uid = entry->uid,
        .gid = entry->gid,
        .device_major = entry->device_major,
        .device_minor = entry->device_minor,
        .mtime = MIN(entry->mtime, UINT32_MAX),
        .link = entry->type == TAR_SYMLINK ? keep_text(tree, entry->link) : NULL,
    };
    if (entry->type == TAR_OTHER)
        return fail_input(err, "it is of an unknown type");
    if (inode.link && !*inode.link)
        return fail_input(err, "it is a link to nothing");
    if (inode.device_major > DEVICE_MAJOR_MAX || inode.device_minor > DEVICE_MINOR_MAX ||
        inode.uid == UINT32_MAX || inode.gid == UINT32_MAX)
        return fail_input(err, "its owner or device number is out of range");
    if (keep_xattrs(tree, entry->xattrs, &inode.xattrs, err) < 0 ||
        (entry->type == TAR_FILE &&
         content_spool(&layer->reader, tree->spool, layer->meter, &inode.content, err) < 0))
        return -1;
    *ret = tree_keep(tree, &inode, sizeof inode);
    return 0;
}

/* Whiteouts must not be led astray by a link that this layer does away with. */
static void mark_outgoing(const struct tree *tree, const char *folder, const char *name)
{
    const struct node *parent = tree_find(tree, folder, FOLLOW_ALL);
    struct node *node = parent ? tree_child(parent, name) : NULL;
    if (node)
        node->ending_layer = tree->layer;
}

static int read_change(struct layer *layer, struct tar_entry *entry, struct error *err)
{
    struct tree *tree = layer->tree;
    if (tree_count_entry(tree, err) < 0 || content_identify(&layer->reader, entry, err) < 0)
        return -1;
    /* Before ustar, a slash was all that marked a folder. */
    const char *slash = strrchr(entry->name, '/');
    if (entry->type == TAR_FILE && entry->size == 0 && slash && !slash[1])
        entry->type = TAR_DIRECTORY;
    tree_clean_path(entry->name);
    slash = strrchr(entry->name, '/');
    const char *name = slash ? slash + 1 : entry->name;
    auto_free char *folder = must(strndup(entry->name, slash ? (size_t)(slash - entry->name) : 0));
    if (layer->is_of_image && (text_after(folder, WHITEOUT) || strstr(folder, "/" WHITEOUT)))
        return 0;

    const char *hidden = layer->is_of_image ? text_after(name, WHITEOUT) : NULL;
    if (hidden && strlen(hidden) <= 2 && !hidden[strspn(hidden, ".")])
        return fail_input(err, "it is a whiteout that names no file");
    struct change change = {.path = keep_text(tree, hidden ? folder : entry->name)};
    mark_outgoing(tree, folder, hidden ?: name);
    if (hidden) {
        change.hidden_name = keep_text(tree, name);
    } else if (entry->type == TAR_HARD_LINK) {
        tree_clean_path(entry->link);
        const struct node *lower = tree_find(tree, entry->link, FOLLOW_PARENTS);
        change.link_target = keep_text(tree, entry->link);
        change.inode = lower ? lower->inode : NULL;
    } else if (read_inode(layer, entry, &change.inode, err) < 0) {
        return -1;
    }
    buf_add(&layer->changes, &change, sizeof change);
    return 0;
}

static int skip_content(struct tar_reader *reader, struct error *err)
{
    char skipped[8 * TAR_BLOCK];
    while (reader->content_left > 0)
        if (tar_read(reader, skipped, sizeof skipped, err) < 0)
            return -1;
    return 0;
}

static int read_changes(struct layer *layer, struct error *err)
{
    for (struct tar_entry entry;;) {
        layer->may_end = layer->is_of_image;
        int found = tar_next(&layer->reader, &entry, err);
        layer->may_end = false;
        if (found <= 0)
            return found;
        if (read_change(layer, &entry, err) < 0 || skip_content(&layer->reader, err) < 0)
            return fail_context(err, "%.200s", entry.name);
    }
}

static void apply_whiteouts(const struct tree *tree, struct change *changes, size_t count)
{
    /* All are found before any acts, since one may remove a link on the way to another. */
    for (size_t i = 0; i < count; i++)
        if (changes[i].hidden_name)
            changes[i].folder = tree_find(tree, changes[i].path, FOLLOW_LASTING);
    for (size_t i = 0; i < count; i++) {
        const struct change *it = &changes[i];
        if (!it->hidden_name || !it->folder)
            continue;
        struct node *node = tree_child(it->folder, it->hidden_name + strlen(WHITEOUT));
        if (text_equal(it->hidden_name, OPAQUE))
            tree_empty(it->folder);
        else if (node)
            tree_remove(node);
    }
}

static int apply_entry(struct tree *tree, const struct change *change, struct error *err)
{
    struct inode *inode = change->inode;
    if (change->link_target) {
        const struct node *target = tree_find(tree, change->link_target, FOLLOW_PARENTS);
        inode = target ? target->inode : inode;
        if (!inode || inode->type == TAR_DIRECTORY)
            return fail_input(err, "it is a hard link to %.150s, which is %s", change->link_target,
                              inode ? "a folder" : "missing");
    }
    return tree_put(tree, change->path, inode, err);
}

int layer_apply(struct tree *tree, struct span blob, const struct digest *diff_id,
                struct meter *meter, struct error *err)
{
    CLEANUP(layer_free) struct layer layer = {tree, meter, source_open(blob, meter, err)};
    layer.is_of_image = diff_id != NULL;
    layer.reader = (struct tar_reader){read_stream, &layer, .extras = &layer.extras};
    tree->layer++;
    struct digest digest;
    if (!layer.source || read_changes(&layer, err) < 0 ||
        source_finish(layer.source, &digest, err) < 0)
        return -1;
    if (diff_id && !text_equal(digest.hex, diff_id->hex))
        return fail_input(err, "its content has the digest sha256:%s, which is not its diff_id",
                          digest.hex);

    struct change *changes = (void *)layer.changes.data;
    size_t count = layer.changes.len / sizeof *changes;
    apply_whiteouts(tree, changes, count);
    for (size_t i = 0; i < count; i++)
        if (!changes[i].hidden_name && apply_entry(tree, &changes[i], err) < 0)
            return fail_context(err, "%.200s", changes[i].path);
    return 0;
}
