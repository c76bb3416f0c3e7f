/*
 * The link between a guest and its gateway. It is the same for every sandbox, since each has a
 * namespace of its own. The addresses are from a range that is kept for benchmarks, so they hide
 * no host that a sandbox could want to reach.
 */
#pragma once

#include <stdint.h>

#define IPV4(a, b, c, d) ((uint32_t)(a) << 24 | (uint32_t)(b) << 16 | (uint32_t)(c) << 8 | (d))

#define NETWORK_GATEWAY IPV4(198, 19, 255, 1)
#define NETWORK_GATEWAY_TEXT "198.19.255.1"
#define NETWORK_GUEST IPV4(198, 19, 255, 2)
#define NETWORK_GUEST_TEXT "198.19.255.2"
#define NETWORK_PREFIX_BITS 30
#define NETWORK_MTU 1500

/* Given out for names that have no address which the guest could use. */
#define NETWORK_STAND_IN_FIRST IPV4(198, 19, 0, 1)
#define NETWORK_STAND_IN_COUNT 32000

#define NETWORK_GUEST_MAC "02:00:00:00:00:02"
