/* The host's own Sandlot, which systemd runs from the units in packaging/. */
#pragma once

#include "base/error.h"

#define SERVICE_HOME "/var/lib/sandlot"
#define SERVICE_CACHE "/var/cache/sandlot"
#define SERVICE_CONFIG "/etc/sandlot/sandlot.conf"

#define SERVICE_DAEMON_UNIT "sandlot.service"
#define SERVICE_SANDBOXES_UNIT "sandlot-sandboxes.service"
#define SERVICE_SANDBOXES_CGROUP "/system.slice/" SERVICE_SANDBOXES_UNIT

/* Whether the units are installed, and the package or their first start has made the home. */
bool service_is_set_up(void);

/* Whether this host can run the units: its init is systemd, on cgroup v2. */
bool service_can_run(void);

/* Whether this process belongs to the daemon's unit. */
bool service_contains_us(void);

/* Takes a keeper out of the daemon's unit, if it is in that, so that a restart spares it. */
int service_move_to_sandboxes(struct error *err);

enum service_state {
    SERVICE_STOPPED,
    SERVICE_FAILED,
    SERVICE_CHANGING,
    SERVICE_RUNNING,
};

/* Of the daemon's unit. Returns an enum service_state, or -1. */
int service_ask_state(struct error *err);

/* Stops both units, and so every sandbox. */
int service_stop(struct error *err);

/* Takes the init's address out of the environment, so call it before there are threads. */
void service_notify_open(void);

/* Sends lines such as READY=1 to the init, if it listens. */
void service_notify(const char *lines);
