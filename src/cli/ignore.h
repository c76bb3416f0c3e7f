/* Git's rules for ignoring files, as gitignore(5) has them. Paths are absolute. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

struct ignore_rules {
    struct ignore_rule *items; /* later ones win */
    size_t count;
};

void ignore_free(struct ignore_rules *rules);
#define auto_ignore CLEANUP(ignore_free) struct ignore_rules

/* Forgets all but the first `count`, on leaving a folder. */
void ignore_truncate(struct ignore_rules *rules, size_t count);

/* `base_len` is the length of the folder that they belong to, with its last slash. */
void ignore_add(struct ignore_rules *rules, struct bytes text, size_t base_len);

/* Adds the .gitignore of `folder`, which ends in a slash, if it has one. */
int ignore_add_folder(struct ignore_rules *rules, const char *folder, struct error *err);

/* Adds what reaches `folder` from outside: the user's rules, its repository's, and its parents'. */
int ignore_add_inherited(struct ignore_rules *rules, const char *folder, struct error *err);

/* `path` must lie in the folder of every rule. Its parents are not looked at. */
bool ignore_matches(const struct ignore_rules *rules, const char *path, bool is_folder);
