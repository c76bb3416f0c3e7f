/*
 * A segment's packet filter. It holds nothing of the policy, and never changes:
 *
 *   table inet sandlot {
 *     chain arriving {
 *       type filter hook prerouting priority mangle; policy drop
 *       iif lo meta l4proto tcp tproxy ip to 127.0.0.1:PORT accept
 *       ip saddr GUEST tcp flags & syn == 0 accept
 *       ip saddr GUEST meta l4proto udp tproxy ip to 127.0.0.1:PORT accept
 *     }
 *   }
 *
 * So a guest's SYN opens a connection only when the gateway has sent it again, over loopback.
 */
#pragma once

#include <stdint.h>

/* In the caller's network namespace. Returns -1 with errno. */
int ruleset_install(uint16_t port);
