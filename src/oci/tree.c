#include "oci/tree.h"

#include <search.h>

#include "base/text.h"

#define LINKS_MAX 40
/* Of one walk, through links too. It bounds the time that an entry can cost. */
#define STEPS_MAX (4 * TREE_DEPTH_MAX)
#define ALLOCATION_OVERHEAD 32

static void remember(struct buf *list, void *pointer)
{
    buf_add(list, (const void *)&pointer, sizeof pointer);
}

void *tree_keep(struct tree *tree, const void *data, size_t len)
{
    void *copy = must(calloc(1, len + 1));
    remember(&tree->allocations, copy);
    tree->memory += (int64_t)len + ALLOCATION_OVERHEAD;
    return len > 0 ? memcpy(copy, data, len) : copy;
}

int tree_count_entry(struct tree *tree, struct error *err)
{
    if (++tree->entry_count > TREE_ENTRIES_MAX)
        return fail_input(err, "the image has more than %d entries", TREE_ENTRIES_MAX);
    if (tree->memory > TREE_MEMORY_MAX)
        return fail_input(err, "the image's names and attributes are too large in all");
    return 0;
}

static struct inode *implied_folder(struct tree *tree)
{
    struct inode inode = {.type = TAR_DIRECTORY, .mode = 0755};
    return tree_keep(tree, &inode, sizeof inode);
}

static bool is_folder(const struct node *node)
{
    return node->inode->type == TAR_DIRECTORY;
}

static struct node *keep_node(struct tree *tree, struct node model)
{
    struct node *node = tree_keep(tree, &model, sizeof model);
    if (is_folder(node))
        remember(&tree->folders, node);
    return node;
}

void tree_init(struct tree *tree, struct spool *spool)
{
    *tree = (struct tree){.spool = spool};
    tree->root = keep_node(tree, (struct node){.name = "", .inode = implied_folder(tree)});
    tree->root->parent = tree->root;
}

void tree_free(struct tree *tree)
{
    for (size_t i = 0; i < tree->folders.len / sizeof(void *); i++)
        tree_empty(((void **)tree->folders.data)[i]);
    for (size_t i = 0; i < tree->allocations.len / sizeof(void *); i++)
        free(((void **)tree->allocations.data)[i]);
    buf_free(&tree->folders);
    buf_free(&tree->allocations);
}

void tree_clean_path(char *path)
{
    size_t len = 0;
    for (char *rest = path, *name; (name = strsep(&rest, "/"));) {
        if (text_equal(name, "..")) {
            while (len > 0 && path[--len] != '/')
                continue;
        } else if (*name && !text_equal(name, ".")) {
            size_t name_len = strlen(name);
            if (len > 0)
                path[len++] = '/';
            memmove(path + len, name, name_len);
            len += name_len;
        }
    }
    path[len] = '\0';
}

static int compare_descending(const void *a, const void *b)
{
    return strcmp(((const struct node *)b)->name, ((const struct node *)a)->name);
}

struct node *tree_child(const struct node *folder, const char *name)
{
    void *found = tfind(&(struct node){.name = name}, &folder->children, compare_descending);
    return found ? *(struct node **)found : NULL;
}

void tree_remove(struct node *node)
{
    if (tdelete(node, &node->parent->children, compare_descending))
        node->parent->child_count--;
}

static void leave_node(void *node)
{
}

void tree_empty(struct node *folder)
{
    tdestroy(TAKE(folder->children), leave_node);
    folder->child_count = 0;
}

static int check_room(const struct node *folder, size_t name_len, struct error *err)
{
    if (name_len > NAME_MAX || folder->path_len + 1 + name_len >= PATH_MAX)
        return fail_input(err, "its name is too long");
    if (folder->depth >= TREE_DEPTH_MAX)
        return fail_input(err, "it is more than %d folders deep", TREE_DEPTH_MAX);
    if (folder->child_count >= TREE_FOLDER_MAX)
        return fail_input(err, "its folder has more than %d entries", TREE_FOLDER_MAX);
    return 0;
}

static struct node *set_child(struct tree *tree, struct node *folder, const char *name,
                              struct inode *inode, struct error *err)
{
    struct node *node = tree_child(folder, name);
    if (node && is_folder(node) && inode->type == TAR_DIRECTORY) {
        node->inode = inode;
        return node;
    }
    if (node)
        tree_remove(node);
    size_t len = strlen(name);
    if (check_room(folder, len, err) < 0)
        return NULL;
    node = keep_node(tree, (struct node){.name = tree_keep(tree, name, len),
                                         .parent = folder,
                                         .inode = inode,
                                         .depth = (uint16_t)(folder->depth + 1),
                                         .path_len = (uint16_t)(folder->path_len + 1 + len),
                                         .layer = tree->layer});
    must(tsearch(node, &folder->children, compare_descending));
    folder->child_count++;
    return node;
}

struct walk {
    const struct tree *tree;
    struct tree *growing; /* if missing folders are to be made */
    enum tree_follow follow;
    int links, steps;
    struct error *err;
};

static struct node *make_way(const struct walk *walk, struct node *folder, const char *name,
                             const struct node *obstacle)
{
    struct tree *tree = walk->growing;
    if (obstacle && obstacle->layer >= tree->layer) {
        error_set(walk->err, 400, "bad_request", "%.100s is not a folder", name);
        return NULL;
    }
    return tree_count_entry(tree, walk->err) < 0
               ? NULL
               : set_child(tree, folder, name, implied_folder(tree), walk->err);
}

/* NOLINTNEXTLINE(misc-no-recursion): at most LINKS_MAX deep */
static struct node *walk_from(struct walk *walk, struct node *at, const char *path)
{
    auto_free char *copy = must(strdup(path));
    if (*path == '/')
        at = walk->tree->root;
    for (char *rest = copy, *name; at && (name = strsep(&rest, "/"));) {
        if (++walk->steps > STEPS_MAX || walk->links > LINKS_MAX) {
            error_set(walk->err, 400, "bad_request", "its path has too many steps or links");
            return NULL;
        }
        if (!*name || text_equal(name, "."))
            continue;
        struct node *next = text_equal(name, "..") ? at->parent : tree_child(at, name);
        if (next && next->inode->type == TAR_SYMLINK) {
            bool is_last = !rest && walk->follow == FOLLOW_PARENTS;
            if (walk->follow == FOLLOW_LASTING && next->ending_layer == walk->tree->layer)
                return NULL;
            if (!is_last) {
                enum tree_follow follow = walk->follow;
                walk->follow = follow == FOLLOW_PARENTS ? FOLLOW_ALL : follow;
                walk->links++;
                next = walk_from(walk, at, next->inode->link);
                walk->follow = follow;
            }
        } else if (walk->growing && !(next && is_folder(next))) {
            next = make_way(walk, at, name, next);
        }
        at = next && rest && !is_folder(next) ? NULL : next;
    }
    return at;
}

struct node *tree_find(const struct tree *tree, const char *path, enum tree_follow follow)
{
    struct walk walk = {.tree = tree, .follow = follow, .err = &(struct error){0}};
    return walk_from(&walk, tree->root, path);
}

struct node *tree_make_folder(struct tree *tree, const char *path, struct error *err)
{
    struct walk walk = {.tree = tree, .growing = tree, .err = err};
    return walk_from(&walk, tree->root, path);
}

int tree_put(struct tree *tree, const char *path, struct inode *inode, struct error *err)
{
    if (!*path && inode->type != TAR_DIRECTORY)
        return fail_input(err, "the root must be a folder");
    if (!*path) {
        tree->root->inode = inode;
        return 0;
    }
    const char *slash = strrchr(path, '/');
    auto_free char *parent = must(strndup(path, slash ? (size_t)(slash - path) : 0));
    struct node *folder = tree_make_folder(tree, parent, err);
    return folder && set_child(tree, folder, slash ? slash + 1 : path, inode, err) ? 0 : -1;
}

struct visit {
    int (*call)(struct node *child, void *context);
    void *context;
    int result;
};

static void visit_in_order(const void *slot, VISIT when, void *closure)
{
    struct visit *visit = closure;
    if ((when == postorder || when == leaf) && visit->result >= 0)
        visit->result = visit->call(*(struct node *const *)slot, visit->context);
}

int tree_each_child(const struct node *folder, int (*visit)(struct node *child, void *context),
                    void *context)
{
    struct visit state = {visit, context, 0};
    twalk_r(folder->children, visit_in_order, &state);
    return state.result;
}

void tree_path_of(const struct node *node, char ret[PATH_MAX])
{
    ret[MAX(node->path_len, 1) - 1] = '\0';
    for (; node->depth > 0; node = node->parent) {
        size_t start = node->parent->path_len;
        memcpy(ret + start, node->name, node->path_len - start - 1);
        if (start > 0)
            ret[start - 1] = '/';
    }
}

int tree_read_file(const struct tree *tree, const char *path, int64_t max, struct buf *into,
                   struct error *err)
{
    const struct node *node = tree_find(tree, path, FOLLOW_ALL);
    if (!node || node->inode->type != TAR_FILE)
        return 0;
    struct span content = node->inode->content;
    if (content.size > max)
        return fail_input(err, "%.200s is too large", path);
    return span_take(&content, max, into, err) < 0 ? -1 : 1;
}

int tree_write_file(struct tree *tree, const char *path, struct bytes content, unsigned mode,
                    struct error *err)
{
    struct inode inode = {.type = TAR_FILE, .mode = mode};
    char real[PATH_MAX];
    TEXT_COPY(real, path);
    const struct node *old = tree_find(tree, path, FOLLOW_ALL);
    if (old && old->inode->type == TAR_FILE) {
        inode = *old->inode;
        tree_path_of(old, real);
    }
    int64_t start = tree->spool->end;
    if (spool_add(tree->spool, content, err) < 0)
        return -1;
    inode.content = spool_since(tree->spool, start);
    tree_clean_path(real);
    if (tree_put(tree, real, tree_keep(tree, &inode, sizeof inode), err) < 0)
        return fail_context(err, "write %s", path);
    return 0;
}
