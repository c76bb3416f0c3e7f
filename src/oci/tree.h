/*
 * A root file system in memory. Paths are resolved as if it were the root, so none leads out of it.
 * Nothing is freed before the tree is, and so the limits count what later layers removed too.
 */
#pragma once

#include "oci/spool.h"
#include "wire/tar.h"

#define TREE_ENTRIES_MAX 2000000
/* tar2sqfs needs time by the square of this. */
#define TREE_FOLDER_MAX 100000
#define TREE_DEPTH_MAX 256
#define TREE_MEMORY_MAX GIB

struct inode {
    enum tar_type type; /* never TAR_HARD_LINK: that is a second node with the same inode */
    unsigned mode;
    uint32_t uid, gid, device_major, device_minor;
    int64_t mtime;
    struct span content;
    const char *link;
    struct bytes xattrs;
    const struct node *packed_as;
};

struct node {
    const char *name;
    struct node *parent; /* the root's is itself */
    struct inode *inode;
    void *children; /* for tsearch */
    uint32_t child_count;
    uint16_t depth, path_len;
    unsigned layer;        /* that put it here */
    unsigned ending_layer; /* that is about to replace or remove it */
};

struct tree {
    struct node *root;
    struct spool *spool;
    unsigned layer; /* that is being applied, from 1; otherwise 0 */
    int64_t entry_count, memory;
    struct buf allocations, folders; /* of pointers */
};

void tree_init(struct tree *tree, struct spool *spool);
void tree_free(struct tree *tree);
#define auto_tree CLEANUP(tree_free) struct tree

/* A copy that lives as long as the tree, with a NUL after it. */
void *tree_keep(struct tree *tree, const void *data, size_t len);
/* Counts one more entry, and checks the limits on entries and memory. */
int tree_count_entry(struct tree *tree, struct error *err);

/* Drops ".", ".." and spare slashes, in place and without a look at links. The root is "". */
void tree_clean_path(char *path);

enum tree_follow {
    FOLLOW_ALL,
    FOLLOW_PARENTS,
    FOLLOW_LASTING, /* every link that outlasts the layer being applied */
};

struct node *tree_find(const struct tree *tree, const char *path, enum tree_follow follow);
struct node *tree_child(const struct node *folder, const char *name);

/* Follows links, and creates what is missing. Only a lower layer's file gives way to a folder. */
struct node *tree_make_folder(struct tree *tree, const char *path, struct error *err);

/* At a clean path. It replaces what is there, but a folder keeps the content of a folder. */
int tree_put(struct tree *tree, const char *path, struct inode *inode, struct error *err);

void tree_remove(struct node *node);
void tree_empty(struct node *folder);

/* From the last name to the first, until a call fails. The folder must not change meanwhile. */
int tree_each_child(const struct node *folder, int (*visit)(struct node *child, void *context),
                    void *context);

/* Without a leading slash. */
void tree_path_of(const struct node *node, char ret[PATH_MAX]);

/* Appends a regular file. Returns 1, or 0 if there is none. */
int tree_read_file(const struct tree *tree, const char *path, int64_t max, struct buf *into,
                   struct error *err);

/* Follows links. A file that was there passes on its owner and mode; a new one is root's. */
int tree_write_file(struct tree *tree, const char *path, struct bytes content, unsigned mode,
                    struct error *err);
