#include "policy/address.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "base/text.h"
#include "policy/name.h"
#include "policy/shape.h"

#define MAPPED_BITS 96

static const uint8_t mapped_prefix[MAPPED_BITS / 8] = {[10] = 0xff, 0xff};

static bool is_ipv4(struct address address)
{
    return memcmp(address.bytes, mapped_prefix, sizeof mapped_prefix) == 0;
}

static uint32_t word_at(struct address address, size_t offset)
{
    uint32_t word;
    memcpy(&word, address.bytes + offset, sizeof word);
    return ntohl(word);
}

struct address address_of_ipv4(uint32_t value)
{
    struct address address;
    uint32_t word = htonl(value);
    memcpy(address.bytes, mapped_prefix, sizeof mapped_prefix);
    memcpy(address.bytes + sizeof mapped_prefix, &word, sizeof word);
    return address;
}

bool address_to_ipv4(struct address address, uint32_t *ret)
{
    if (!is_ipv4(address))
        return false;
    *ret = word_at(address, sizeof mapped_prefix);
    return true;
}

bool address_parse(const char *text, struct address *ret)
{
    struct in_addr four;
    struct address six;
    if (inet_pton(AF_INET, text, &four) == 1)
        *ret = address_of_ipv4(ntohl(four.s_addr));
    else if (inet_pton(AF_INET6, text, six.bytes) == 1)
        *ret = six;
    else
        return false;
    return true;
}

const char *address_format(struct address address, char out[ADDRESS_TEXT_SIZE])
{
    if (is_ipv4(address))
        return inet_ntop(AF_INET, address.bytes + sizeof mapped_prefix, out, ADDRESS_TEXT_SIZE);
    return inet_ntop(AF_INET6, address.bytes, out, ADDRESS_TEXT_SIZE);
}

bool address_of_socket(const struct sockaddr *socket_address, struct address *ret)
{
    if (socket_address->sa_family == AF_INET)
        *ret =
            address_of_ipv4(ntohl(((const struct sockaddr_in *)socket_address)->sin_addr.s_addr));
    else if (socket_address->sa_family == AF_INET6)
        memcpy(ret->bytes, &((const struct sockaddr_in6 *)socket_address)->sin6_addr,
               sizeof ret->bytes);
    else
        return false;
    return true;
}

socklen_t address_to_socket(struct address address, uint16_t port, struct sockaddr_storage *ret)
{
    *ret = (struct sockaddr_storage){0};
    uint32_t value;
    if (address_to_ipv4(address, &value)) {
        struct sockaddr_in four = {
            .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(value)};
        memcpy(ret, &four, sizeof four);
        return sizeof four;
    }
    struct sockaddr_in6 six = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    memcpy(&six.sin6_addr, address.bytes, sizeof address.bytes);
    memcpy(ret, &six, sizeof six);
    return sizeof six;
}

bool address_carried_ipv4(struct address address, struct address *ret)
{
    uint32_t first = word_at(address, 0);
    uint32_t third = word_at(address, 8);
    uint32_t last = word_at(address, 12);
    bool is_short = word_at(address, 4) == 0;
    bool is_nat64 = first == 0x0064ff9b && is_short && third == 0;
    /* :: and ::1 are themselves. */
    bool is_compatible = first == 0 && is_short && third == 0 && last > 1;
    bool is_translated = first == 0 && is_short && third == 0xffff0000;
    /* The two bits left out say whether the interface's identifier is global, or a group's. */
    bool is_isatap = (third & ~UINT32_C(0x03000000)) == 0x00005efe;

    if (first >> 16 == 0x2002) /* 6to4 */
        *ret = address_of_ipv4(word_at(address, 2));
    else if (first == 0x20010000) /* Teredo */
        *ret = address_of_ipv4(~last);
    else if (is_nat64 || is_compatible || is_translated || is_isatap)
        *ret = address_of_ipv4(last);
    else
        return false;
    return true;
}

static struct address keep_bits(struct address address, unsigned bits)
{
    for (size_t i = bits / 8; i < sizeof address.bytes; i++)
        address.bytes[i] &= i == bits / 8 ? 0xff00 >> bits % 8 : 0;
    return address;
}

bool address_is_within(struct address address, struct address first, unsigned bits)
{
    struct address kept = keep_bits(address, bits);
    return is_ipv4(address) == is_ipv4(first) && memcmp(&kept, &first, sizeof first) == 0;
}

bool range_parse(const char *text, struct range *ret)
{
    char copy[sizeof ret->text];
    if (!TEXT_COPY(copy, text))
        return false;
    char *length = copy;
    const char *first = strsep(&length, "/");
    int64_t most = strchr(first, ':') ? 128 : 32;
    int64_t bits = most;
    struct range range = {0};
    if (!address_parse(first, &range.first) || (length && !text_to_int(length, 0, most, &bits)))
        return false;
    range.bits = (uint8_t)(bits + 128 - most);
    range.first = keep_bits(range.first, range.bits);
    snprintf(range.text, sizeof range.text, "%s/%d", ADDRESS_TEXT(range.first),
             range.bits - (is_ipv4(range.first) ? MAPPED_BITS : 0));
    *ret = range;
    return true;
}

void ranges_free(struct ranges *ranges)
{
    free(ranges->items);
    *ranges = (struct ranges){0};
}

static int ranges_add(struct ranges *into, const char *text, const char *field, struct error *err)
{
    struct range range;
    if (!range_parse(text, &range))
        return fail_input(err, "%s: \"%.64s\" is not an address or a CIDR, such as 203.0.113.0/24",
                          field, text);
    /* The room doubles whenever the count is a power of two. */
    if ((into->count & (into->count - 1)) == 0)
        into->items = must(reallocarray(into->items, MAX(1, 2 * into->count), sizeof range));
    into->items[into->count++] = range;
    return 0;
}

int ranges_add_json(struct ranges *into, const json_t *array, const char *field, struct error *err)
{
    if (!array || json_is_null(array))
        return 0;
    if (shape_array(array, RANGES_MAX, field, err) < 0)
        return -1;
    for (size_t i = 0; i < json_array_size(array); i++) {
        const char *item = PATH("%s[%zu]", field, i);
        const char *text = shape_text(json_array_get(array, i), HOST_NAME_SIZE, item, err);
        if (!text || ranges_add(into, text, item, err) < 0)
            return -1;
    }
    return 0;
}

int ranges_add_text(struct ranges *into, const char *list, const char *field, struct error *err)
{
    auto_free char *copy = must(strdup(list));
    char *rest = copy;
    for (const char *text; (text = strsep(&rest, ", \t"));)
        if (*text && ranges_add(into, text, field, err) < 0)
            return -1;
    return 0;
}

const struct range *ranges_find(const struct ranges *ranges, struct address address)
{
    for (size_t i = 0; i < ranges->count; i++)
        if (address_is_within(address, ranges->items[i].first, ranges->items[i].bits))
            return &ranges->items[i];
    return NULL;
}
