/* Each setting is a key in sandlot.conf, a SANDLOT_ variable and a flag; later ones win. */
#pragma once

#include "config/home.h"

#define SETTING_TEXT_SIZE 512

struct settings {
    char listen[SETTING_TEXT_SIZE];
    char listen_insecure[SETTING_TEXT_SIZE];
    char tls_cert[SETTING_TEXT_SIZE];
    char tls_key[SETTING_TEXT_SIZE];
    char public_url[SETTING_TEXT_SIZE];
    char isolation[SETTING_TEXT_SIZE];
    char engine[SETTING_TEXT_SIZE];
    char qemu[SETTING_TEXT_SIZE];
    char guest_aslr[SETTING_TEXT_SIZE];
    char cgroup_parent[SETTING_TEXT_SIZE];
    char debian_mirror[SETTING_TEXT_SIZE];
    int64_t pool_size;
    int64_t overcommit;
    int64_t memory_limit;
    int64_t disk_size;
    int64_t disk_reserve;
    int64_t output_limit;
    int64_t max_timeout_ms;
    int64_t jail_uid_base;
};

enum setting_kind {
    SETTING_TEXT,
    SETTING_CHOICE,
    SETTING_NUMBER,
    SETTING_SIZE,
    SETTING_DURATION
};

struct setting {
    const char *key;
    enum setting_kind kind;
    size_t offset;
    const char *fallback;
    const char *allowed; /* for people; for a choice, the values with ", " between them */
    int64_t min, max;
    const char *help;
};

extern const struct setting setting_table[];
extern const size_t setting_count;

/* The defaults, then the file, then the environment. */
int settings_load(const struct home *home, struct settings *ret, struct error *err);

int settings_set(struct settings *settings, const char *key, const char *value, struct error *err);
