/* What the store holds. A row with long text must start zeroed, and be freed. */
#pragma once

#include "base/crypto.h"
#include "base/json.h"
#include "store/db.h"

#define NAME_SIZE 129
#define WORD_SIZE 32
#define REFERENCE_SIZE 512 /* of an image */
#define ADDRESS_SIZE 272   /* HOST:PORT */
#define DIGEST_SIZE sizeof(struct digest)
/* For a snapshot's lifetime, where 0 means that it never ends. */
#define EXPIRATION_UNSET (-1)

struct team {
    char id[ID_SIZE];
    char name[NAME_SIZE];
    int64_t created_at;
};

struct project {
    char id[ID_SIZE];
    char team_id[ID_SIZE];
    char name[NAME_SIZE];
    char default_image[REFERENCE_SIZE];
    char default_region[WORD_SIZE];
    char *default_policy, *sealed_policy; /* as in a sandbox */
    int64_t max_sandboxes, max_vcpus, max_storage, max_requests;
    char isolation[WORD_SIZE]; /* empty for the server's */
    char *webhook_url;
    char *sealed_webhook;
    int64_t created_at;
};

/* The token itself is not stored. */
struct token {
    char id[ID_SIZE];
    char digest[DIGEST_SIZE];
    char name[NAME_SIZE];
    char kind[WORD_SIZE];  /* read, write, admin or metrics */
    char scope[WORD_SIZE]; /* project, team or server */
    char team_id[ID_SIZE];
    char project_id[ID_SIZE];
    char file[WORD_SIZE];  /* that holds it, if it is one of the home's own */
    char node_id[ID_SIZE]; /* whose home that is */
    int64_t created_at, expires_at, revoked_at;
};

/* A webhook event that has not arrived yet. */
struct delivery {
    char id[ID_SIZE];
    char project_id[ID_SIZE];
    char *body;
    int64_t attempts, due_at;
};

struct usage {
    char session_id[ID_SIZE];
    char project_id[ID_SIZE];
    char sandbox_name[NAME_SIZE];
    char *tags;
    int64_t started_at;
    int64_t creations, sessions, duration_ms, cpu_ms, memory_mb_ms;
    int64_t ingress_bytes, egress_bytes;
};

struct image {
    char digest[DIGEST_SIZE];
    char name[REFERENCE_SIZE];
    char *config;                           /* JSON: user, uid, gid, home, cwd, env */
    int64_t is_imported;                    /* its SquashFS was not made here */
    char node_id[ID_SIZE], object[ID_SIZE]; /* as in a layer */
    int64_t size_bytes;
    int64_t created_at;
};

/* What a project calls an image. Without a project it is shared by all. */
struct image_name {
    char id[ID_SIZE];
    char project_id[ID_SIZE];
    char reference[REFERENCE_SIZE];
    char digest[DIGEST_SIZE];
    char source_digest[DIGEST_SIZE]; /* of the manifest, if it was pulled */
    char source[REFERENCE_SIZE];     /* that a managed name stands for */
    int64_t by_operator;
    int64_t created_at;
};

struct sandbox {
    char id[ID_SIZE];
    char project_id[ID_SIZE];
    char name[NAME_SIZE];
    char status[WORD_SIZE], isolation[WORD_SIZE]; /* those of its session */
    int64_t persistent;
    int64_t vcpus, timeout, disk_bytes;
    char image_name[REFERENCE_SIZE];
    char image_reference[REFERENCE_SIZE]; /* as it is shown; if empty, name@digest is */
    char image_digest[DIGEST_SIZE];
    char runtime[WORD_SIZE];
    char region[WORD_SIZE];
    char *failover_regions; /* JSON */
    char *mounts;           /* JSON: drives by path */
    char *cwd;
    char *sealed_env;
    char *network_policy, *sealed_policy; /* see firewall/policies.h */
    char *sealed_authority;
    char *secrets; /* JSON: an array of names */
    char network_name[NAME_SIZE];
    char *ports;           /* JSON: subdomains by port */
    char *tags;            /* JSON */
    int64_t lead_time;     /* of the webhook */
    int64_t awaits_source; /* its create has not returned */
    char session_id[ID_SIZE];
    char snapshot_id[ID_SIZE];
    int64_t snapshot_gone; /* that one has been deleted */
    int64_t snapshot_expiration;
    int64_t keep_count, keep_expiration,
        spares_evicted;    /* keepLastSnapshots, if the count is set */
    int64_t is_perishable; /* it is deleted after long without a way to resume */
    int64_t expires_at;
    int64_t total_cpu_ms, total_duration_ms;
    int64_t total_ingress_bytes, total_egress_bytes;
    int64_t created_at, updated_at, status_updated_at;
};

/* One boot of a sandbox. Its id also names its folder, its cgroup and the layer that it writes. */
struct session {
    char id[ID_SIZE];
    char sandbox_id[ID_SIZE];
    char project_id[ID_SIZE];
    char sandbox_name[NAME_SIZE];
    char status[WORD_SIZE];
    char engine[WORD_SIZE];
    char node_id[ID_SIZE];
    char object[ID_SIZE]; /* its commands and logs, once its node has drained */
    int64_t vcpus, timeout;
    char region[WORD_SIZE];
    char *cwd;
    char *network_policy;
    char snapshot_id[ID_SIZE];      /* that it began from */
    char last_snapshot_id[ID_SIZE]; /* that was taken of it */
    char base_layer_id[ID_SIZE];
    char pending_layer_id[ID_SIZE];              /* see sandbox/live.h */
    int64_t wants_snapshot, snapshot_expiration; /* at its end, persistent or not */
    int64_t snapshotted_at;
    int64_t is_rolled_back; /* its sandbox is to resume from another snapshot than its own */
    char runtime[WORD_SIZE];
    int64_t logs_expire, logs_gone;
    char overlay_options[NAME_SIZE];
    char stop_reason[WORD_SIZE];
    char *fault;
    int64_t output_bytes;
    int64_t is_first;               /* the one that created its sandbox */
    int64_t lead_time, notified_of; /* the deadline that the webhook last told of */
    int64_t networked;              /* its machine has a gateway */
    int64_t cpu_ms, ingress_bytes, egress_bytes;
    int64_t created_at, started_at, requested_stop_at, stopped_at, updated_at;
};

/* A sealed part of a workspace or a drive. A merge changes its file and parent, never its id. */
struct layer {
    char id[ID_SIZE];
    char parent_id[ID_SIZE];
    char project_id[ID_SIZE];
    char sandbox_id[ID_SIZE], drive_id[ID_SIZE]; /* that wrote it, and may be gone */
    char file[ID_SIZE];                          /* for HOME_LAYER */
    int64_t size_bytes;                          /* that it takes of the host's disk */
    int64_t file_bytes, mtime_ns;                /* 0 if they were never recorded */
    char node_id[ID_SIZE];                       /* that made the file */
    char object[ID_SIZE]; /* set once the object store has it, and all below it */
    char checksum[DIGEST_SIZE];
    char damage[256];
    int64_t is_clean;     /* its file system has no journal to replay */
    int64_t by_container; /* only the host's kernel wrote it, and so may mount it */
    int64_t disk_bytes;
};

struct snapshot {
    char id[ID_SIZE];
    char project_id[ID_SIZE];
    char sandbox_id[ID_SIZE];
    char sandbox_name[NAME_SIZE];
    char session_id[ID_SIZE];
    char parent_id[ID_SIZE];
    char status[WORD_SIZE]; /* created, or deleted: then it holds neither its layer nor its image */
    char method[WORD_SIZE]; /* automatic, manual, live or import */
    char layer_id[ID_SIZE];
    char image_name[REFERENCE_SIZE], image_reference[REFERENCE_SIZE];
    char image_digest[DIGEST_SIZE];
    char runtime[WORD_SIZE];
    char *cwd;
    char overlay_options[NAME_SIZE];
    char region[WORD_SIZE];
    char *failover_regions; /* JSON */
    int64_t disk_bytes, size_bytes;
    int64_t expiration;     /* how long it lasts after each use; 0 is for ever */
    int64_t own_expiration; /* the same, once keepLastSnapshots has let go of it */
    int64_t safe_at;        /* when the object store came to have all of it */
    int64_t is_evicted;
    int64_t is_orphan; /* it goes with the last sandbox that needs it */
    int64_t expires_at;
    int64_t created_at, updated_at, last_used_at;
};

struct drive {
    char id[ID_SIZE];
    char project_id[ID_SIZE];
    char name[NAME_SIZE];
    char region[WORD_SIZE];
    int64_t max_bytes;
    char layer_id[ID_SIZE];
    char parent_id[ID_SIZE], root_id[ID_SIZE]; /* of a fork */
    int64_t created_at, updated_at;
};

/* A drive in an unfinished session. A writer's id is that of the layer that it writes. */
struct attachment {
    char id[ID_SIZE];
    char session_id[ID_SIZE];
    char drive_id[ID_SIZE];
    char sandbox_name[NAME_SIZE];
    char node_id[ID_SIZE];
    char stranded_of[ID_SIZE]; /* see sandbox/stranded.h */
    int64_t by_container;      /* once stranded, since its session's row may go */
    int64_t is_writer;
    char base_layer_id[ID_SIZE], pending_layer_id[ID_SIZE];
};

/* A header that the broker adds to a project's requests for some domains. */
struct secret {
    char id[ID_SIZE];
    char project_id[ID_SIZE];
    char name[NAME_SIZE];
    char *sealed_value;
    char *domains; /* JSON: an array of normalised patterns */
    char header[NAME_SIZE];
    char prefix[NAME_SIZE];
    int64_t created_at, updated_at;
};

/* A private network. */
struct network {
    char name[NAME_SIZE];
    char source_address[NAME_SIZE];
    char interface[WORD_SIZE];
    char *ranges; /* JSON: an array of CIDRs */
    int64_t created_at, updated_at;
};

struct signing_key {
    char id[ID_SIZE];
    char *sealed_key;
    char *public_key; /* JSON: a JWK */
    int64_t created_at;
};

/* A machine of a cluster. */
struct node {
    char id[ID_SIZE];
    char name[NAME_SIZE];
    char region[WORD_SIZE];
    char address[ADDRESS_SIZE]; /* where other nodes reach it */
    char status[WORD_SIZE];     /* ready, draining, drained, left or lost */
    char version[WORD_SIZE];
    char host[DIGEST_SIZE]; /* tells a copy of its home, or another boot, from it */
    int64_t term;           /* counts its joins */
    int64_t beat, lease_ms; /* see cluster/lease.h */
    int64_t sandboxes;
    int64_t memory_bytes, promised_memory;
    int64_t memory_room, disk_room; /* that it may still promise */
    int64_t missed_rules;           /* it could not be told of a change to a firewall */
    int64_t joined_at, seen_at;
};

/* Something in the object store. Its row comes before it, and goes after it. */
struct object {
    char id[ID_SIZE];
    char node_id[ID_SIZE]; /* that uploads it */
    char state[WORD_SIZE]; /* uploading, stored or doomed */
    char checksum[DIGEST_SIZE];
    int64_t size_bytes;
    int64_t created_at, doomed_at;
};

extern const struct db_table node_table, object_table;
extern const struct db_table team_table, delivery_table, usage_table, project_table, token_table,
    image_table, sandbox_table, session_table, layer_table, snapshot_table, secret_table,
    network_table, signing_key_table, image_name_table, drive_table, attachment_table;

void project_free(struct project *row);
void image_free(struct image *row);
void sandbox_free(struct sandbox *row);
void session_free(struct session *row);
void snapshot_free(struct snapshot *row);
void secret_free(struct secret *row);
void network_free(struct network *row);
void signing_key_free(struct signing_key *row);

#define auto_project CLEANUP(project_free) struct project
#define auto_image CLEANUP(image_free) struct image
#define auto_sandbox CLEANUP(sandbox_free) struct sandbox
#define auto_session CLEANUP(session_free) struct session
#define auto_snapshot CLEANUP(snapshot_free) struct snapshot
#define auto_secret CLEANUP(secret_free) struct secret
#define auto_network CLEANUP(network_free) struct network
#define auto_signing_key CLEANUP(signing_key_free) struct signing_key

/* Replaces a long text with a copy of `text`. */
void row_set(char **field, const char *text);
/* An object or array that is empty or NULL is stored as "", which row_json reads as NULL. */
void row_set_json(char **field, const json_t *value);
json_t *row_json(const char *field);
