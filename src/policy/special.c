/* What is not the public internet, after IANA's registries of special-purpose addresses. */
#include "policy/address.h"

struct block {
    struct address first;
    uint8_t bits;
    const char *kind;
};

#define V4(a, b, c, d, bits) {{[10] = 0xff, 0xff, a, b, c, d}}, 96 + (bits)
#define GROUP(group) (group) >> 8, (group) % 256
#define V6(a, b, c, bits) {{GROUP(a), GROUP(b), GROUP(c)}}, bits

/*
 * The first block that holds an address decides. The few anycast services within the protocol
 * blocks count as special too, since the nearest server is often the local router.
 */
static const struct block blocks[] = {
    {V4(0, 0, 0, 0, 8), "unspecified"},
    {V4(10, 0, 0, 0, 8), "private"},
    {V4(100, 64, 0, 0, 10), "carrier-grade NAT"},
    {V4(127, 0, 0, 0, 8), "loopback"},
    {V4(168, 63, 129, 16, 32), "cloud platform"}, /* Azure's hosts answer here */
    {V4(169, 254, 0, 0, 16), "link-local"},
    {V4(172, 16, 0, 0, 12), "private"},
    {V4(192, 0, 0, 0, 24), "protocol assignment"},
    {V4(192, 0, 2, 0, 24), "documentation"},
    {V4(192, 88, 99, 0, 24), "6to4 relay"},
    {V4(192, 168, 0, 0, 16), "private"},
    {V4(198, 18, 0, 0, 15), "benchmarking"},
    {V4(198, 51, 100, 0, 24), "documentation"},
    {V4(203, 0, 113, 0, 24), "documentation"},
    {V4(224, 0, 0, 0, 4), "multicast"},
    {V4(255, 255, 255, 255, 32), "broadcast"},
    {V4(240, 0, 0, 0, 4), "reserved"},
    {V4(0, 0, 0, 0, 0), NULL},

    {{{0}}, 128, "unspecified"},
    {{{[15] = 1}}, 128, "loopback"},
    {V6(0x64, 0xff9b, 0, 96), NULL}, /* NAT64 is as public as what it carries */
    {V6(0x64, 0xff9b, 1, 48), "local-use NAT64"},
    {V6(0x2001, 0, 0, 32), "Teredo"},
    {V6(0x2001, 2, 0, 48), "benchmarking"},
    {V6(0x2001, 0, 0, 23), "protocol assignment"},
    {V6(0x2001, 0xdb8, 0, 32), "documentation"},
    {V6(0x2002, 0, 0, 16), "6to4"},
    {V6(0x3ffe, 0, 0, 16), "reserved"},
    {V6(0x3fff, 0, 0, 20), "documentation"},
    {V6(0x2000, 0, 0, 3), NULL},
    {V6(0xfc00, 0, 0, 7), "private"},
    {V6(0xfe80, 0, 0, 10), "link-local"},
    {V6(0xfec0, 0, 0, 10), "site-local"},
    {V6(0xff00, 0, 0, 8), "multicast"},
};

const char *address_special_kind(struct address address)
{
    struct address carried;
    const char *kind =
        address_carried_ipv4(address, &carried) ? address_special_kind(carried) : NULL;
    if (kind)
        return kind;
    for (size_t i = 0; i < ARRAY_LEN(blocks); i++)
        if (address_is_within(address, blocks[i].first, blocks[i].bits))
            return blocks[i].kind;
    return "reserved";
}
