/* What a backup holds, and under which names. docs/backup.md has the format. */
#pragma once

#include "base/crypto.h"
#include "base/json.h"
#include "disk/hash.h"

/* A new kind of member needs a new number, since a reader refuses what it does not know. */
#define BACKUP_FORMAT 1

#define MEMBER_MANIFEST "manifest.json"
#define MEMBER_REPORT "report.json"
#define MEMBER_CHECKSUM "checksum"
/* All other members are named by this and their path in the home. */
#define MEMBER_HOME "home/"

#define STORE_FILE "sandlot.db"
#define KEY_FILE "secret.key"
#define SETTINGS_FILE "sandlot.conf"

/* Content passes in pieces of this size, and a layer's extents are made of whole ones. */
#define BACKUP_BLOCK CHECKSUM_BLOCK
#define EXTENTS_MAX 65536

/* The files at the top of a home, beside the store. */
struct home_file {
    const char *name;
    int64_t size_max;
};

/* Each ends with a NULL name. */
extern const struct home_file home_files[];
extern const char *const home_folders[];

enum member_kind {
    MEMBER_STORE,
    MEMBER_FILE,   /* one of home_files */
    MEMBER_FOLDER, /* the home, or one of home_folders */
    MEMBER_SESSION,
    MEMBER_LOG, /* a file in a session's folder */
    MEMBER_IMAGE,
    MEMBER_LAYER,
};

struct member {
    enum member_kind kind;
    char path[128];                 /* in the home; a folder's ends with a slash, or is empty */
    char id[sizeof(struct digest)]; /* of the session, image or layer file */
    int64_t size, size_max;
};

/* Fills in all but the size. Returns false unless a backup may hold that path. */
bool member_identify(const char *path, struct member *ret);

bool is_session_log(const char *name);

/* Something that a backup lacks. `kind` is sandbox, drive, layer or image. */
json_t *warning_new(const char *kind, const char *name, const char *problem);

/* One line, for people. */
void warning_format(const json_t *warning, struct buf *out);

/* Sums a layer or an image as it passes by, in the way that the store knows it. */
void content_add(struct hash *hash, enum member_kind kind, off_t at, struct bytes block);
struct digest content_end(struct hash *hash, enum member_kind kind, off_t size);
