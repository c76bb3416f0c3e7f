/* IP addresses and ranges. IPv4 is held in its mapped IPv6 form, so each address has one form. */
#pragma once

#include <sys/socket.h>

#include "base/error.h"
#include "base/json.h"

#define ADDRESS_TEXT_SIZE 48
#define RANGES_MAX 1000 /* in one JSON array */

struct address {
    uint8_t bytes[16];
};

/* `value` is in host order, here and below. */
struct address address_of_ipv4(uint32_t value);
bool address_to_ipv4(struct address address, uint32_t *ret);

/* Takes a dotted quad or IPv6 text, and none of inet_aton's other spellings. */
bool address_parse(const char *text, struct address *ret);
const char *address_format(struct address address, char out[ADDRESS_TEXT_SIZE]);
#define ADDRESS_TEXT(address) address_format(address, (char[ADDRESS_TEXT_SIZE]){0})

bool address_of_socket(const struct sockaddr *socket_address, struct address *ret);
socklen_t address_to_socket(struct address address, uint16_t port, struct sockaddr_storage *ret);

/* The IPv4 address that a NAT64, 6to4, Teredo, ISATAP or IPv4-compatible address leads to. */
bool address_carried_ipv4(struct address address, struct address *ret);

/*
 * Returns NULL for an address on the public internet. For any other it returns what that is, such
 * as "loopback" or "private". One that carries such an IPv4 address is not public either.
 */
const char *address_special_kind(struct address address);

/* Whether both are of one family and agree in `bits` of 128. The rest of `first` is zeros. */
bool address_is_within(struct address address, struct address first, unsigned bits);

struct range {
    struct address first;
    uint8_t bits; /* of 128 */
    char text[ADDRESS_TEXT_SIZE + 4];
};

/* A CIDR, or one address. */
bool range_parse(const char *text, struct range *ret);

struct ranges {
    struct range *items;
    size_t count;
};

void ranges_free(struct ranges *ranges);
#define auto_ranges CLEANUP(ranges_free) struct ranges

/* Each adds to `into`. An error names `field`. The array may be NULL. */
int ranges_add_json(struct ranges *into, const json_t *array, const char *field, struct error *err);
/* From text with commas or spaces between the ranges. */
int ranges_add_text(struct ranges *into, const char *list, const char *field, struct error *err);

/* An IPv6 range never holds an IPv4 address, not even ::/0. */
const struct range *ranges_find(const struct ranges *ranges, struct address address);
