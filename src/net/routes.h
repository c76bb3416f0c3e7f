/* Interfaces and routes of the caller's network namespace. Failures return -1 with errno. */
#pragma once

#include "policy/address.h"

#define SEGMENT_INTERFACE "guest"

/* Makes SEGMENT_INTERFACE as a tap, and returns its other end. */
int routes_add_tap(void);
/* Makes it as a veth, whose other end is eth0 in that namespace. */
int routes_add_veth(int namespace_fd);

/* Brings it up, and has the kernel take every address but the guest's for its own. */
int routes_claim_all_addresses(void);

/* Returns 1 if what is sent to the address stays on this host, or is broadcast. */
int routes_lead_home(struct address address);

/* In a container's own namespace: what the agent of a microVM does for its interfaces. */
int routes_set_up_guest(bool has_gateway);
