/* Each setting is a key in sandlot.conf, a SANDLOT_ variable and a flag; later ones win. */
#pragma once

#include "config/home.h"

#define PUBLIC_REGISTRY "docker.io"

#define SETTING_WORD_SIZE 16
#define SETTING_REGION_SIZE 32
#define SETTING_NAME_SIZE 64
#define SETTING_TEXT_SIZE 512
#define SETTING_LIST_SIZE 8192

struct settings {
    char listen[SETTING_TEXT_SIZE];
    char listen_insecure[SETTING_TEXT_SIZE];
    char tls_cert[SETTING_TEXT_SIZE];
    char tls_key[SETTING_TEXT_SIZE];
    char public_url[SETTING_TEXT_SIZE];
    char isolation[SETTING_TEXT_SIZE];
    char engine[SETTING_TEXT_SIZE];
    char qemu[SETTING_TEXT_SIZE];
    char firecracker[SETTING_TEXT_SIZE];
    char guest_aslr[SETTING_TEXT_SIZE];
    char guest_hardening[SETTING_TEXT_SIZE];
    char cgroup_parent[SETTING_TEXT_SIZE];
    char debian_mirror[SETTING_TEXT_SIZE];
    char default_image[SETTING_TEXT_SIZE];
    char image_registry[SETTING_TEXT_SIZE];
    char trusted_registries[SETTING_LIST_SIZE];
    char managed_images[PATH_MAX];
    char egress_allow[SETTING_LIST_SIZE];
    char upstream_proxy[SETTING_TEXT_SIZE];
    char upstream_proxy_exceptions[SETTING_LIST_SIZE];
    char extra_ca[PATH_MAX];
    char ports_domain[SETTING_TEXT_SIZE];
    char ports_listen[SETTING_TEXT_SIZE];
    char ports_tls_cert[PATH_MAX];
    char ports_tls_key[PATH_MAX];
    char ports_url_scheme[SETTING_TEXT_SIZE];
    char log_format[SETTING_WORD_SIZE];
    char log_requests[SETTING_WORD_SIZE];
    char database[SETTING_TEXT_SIZE];
    char object_store[SETTING_TEXT_SIZE];
    char object_store_credentials[PATH_MAX];
    char secret_key[PATH_MAX];
    char region[SETTING_REGION_SIZE];
    char node_name[SETTING_NAME_SIZE];
    char node_listen[SETTING_TEXT_SIZE];
    char node_address[SETTING_TEXT_SIZE];
    int64_t node_lease_ms;
    int64_t layer_cache;
    int64_t ports_url_port;
    int64_t pool_size;
    int64_t pool_idle_ms;
    int64_t overcommit;
    int64_t memory_limit;
    int64_t disk_size;
    int64_t disk_reserve;
    int64_t disk_warning;
    int64_t drive_size;
    int64_t drive_size_limit;
    int64_t image_size_limit;
    int64_t image_wait_ms;
    int64_t output_limit;
    int64_t log_retention_ms;
    int64_t max_timeout_ms;
    int64_t jail_uid_base;
    int64_t container_uid_base;
};

enum setting_kind {
    SETTING_TEXT,
    SETTING_CHOICE,
    SETTING_NUMBER,
    SETTING_SIZE,
    SETTING_DURATION
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): in the order that the table reads. */
struct setting {
    const char *key;
    enum setting_kind kind;
    size_t offset, size;
    const char *fallback;
    const char *allowed; /* for people; for a choice, the values with ", " between them */
    int64_t min, max;
    const char *help;
    bool is_path;   /* made absolute, since the daemon and its keepers work elsewhere */
    bool is_secret; /* no error quotes it */
};

extern const struct setting setting_table[];
extern const size_t setting_count;

/* The defaults, then the file, then the environment. */
int settings_load(const struct home *home, struct settings *ret, struct error *err);

int settings_set(struct settings *settings, const char *key, const char *value, struct error *err);

/* Those that only make sense together. */
int settings_check(const struct settings *settings, struct error *err);
