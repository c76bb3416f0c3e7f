/* Where Sandlot keeps things. docs/architecture.md lists what is in each folder. */
#pragma once

#include "base/error.h"
#include "base/file.h"

struct home {
    char state[PATH_MAX]; /* SANDLOT_HOME */
    char cache[PATH_MAX]; /* SANDLOT_CACHE */
    bool is_hosts;        /* it is the one of config/service.h, and has those settings too */
    bool is_run_by_init;  /* so no verb may start its daemon */
};

/* Both paths become absolute. Creates nothing. Root's default is the host's, if there is one. */
int home_locate(struct home *ret, struct error *err);
int home_create(const struct home *home, struct error *err);

#define HOME_CONFIG(home) PATH("%s/sandlot.conf", (home)->state)
#define HOME_LOGIN(home) PATH("%s/login.json", (home)->state)
#define HOME_TOKEN(home) PATH("%s/token", (home)->state)
#define HOME_ADMIN_TOKEN(home) PATH("%s/admin-token", (home)->state)
#define HOME_AUDIT_LOG(home) PATH("%s/audit.log", (home)->state)
/* In the home: the API in plain HTTP, for the local CLI. It needs a token too. */
#define HOME_SOCKET_NAME "api.sock"
#define HOME_LOG(home) PATH("%s/daemon.log", (home)->state)
#define HOME_SESSIONS(home) PATH("%s/sessions", (home)->state)
#define HOME_SESSION(home, id) PATH("%s/sessions/%s", (home)->state, id)
#define HOME_LAYERS(home) PATH("%s/layers", (home)->state)
#define HOME_LAYER(home, id) PATH("%s/layers/%s.qcow2", (home)->state, id)
#define HOME_IMAGES(home) PATH("%s/images", (home)->state)
#define HOME_IMAGE(home, digest) PATH("%s/images/%s.sqfs", (home)->state, digest)

/* Makes this process the home's one daemon. Returns the lock, or -1 with status 409 if taken. */
int home_lock_daemon(const struct home *home, struct error *err);
int home_announce_url(int lock_fd, const char *url, struct error *err);

struct daemon_address {
    pid_t pid;
    char url[128]; /* empty while it is starting or ending */
};

/* Asks the kernel who holds the lock, so a dead daemon's address is never returned. */
bool home_find_daemon(const struct home *home, struct daemon_address *ret);
