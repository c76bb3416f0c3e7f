#include "unit.h"

#include <netinet/in.h>

#include "gateway/packet.h"
#include "wire/network.h"

#define GUEST "\xc6\x13\xff\2"
#define SERVER "\xc6\x33\x64\1"
#define IP(fragment, protocol, source)                                                             \
    "\x45\0\0\x30\0\0" fragment "\x40" protocol "\0\0" source SERVER
#define TCP(flags) "\xc0\0\1\xbb\0\0\0\7\0\0\0\0\x60" flags "\xff\xff\0\0\0\0\2\4\5\xb4"
#define SYN IP("\x40\0", "\6", GUEST) TCP("\2") "data"

static bool checksum_holds(const struct buf *packet)
{
    const uint8_t *bytes = (const uint8_t *)packet->data;
    bool is_tcp = bytes[9] == IPPROTO_TCP;
    size_t sum = is_tcp ? IPPROTO_TCP + packet->len - 20 : 0;
    for (size_t i = is_tcp ? 12 : 20; i < packet->len; i++)
        sum += (size_t)bytes[i] << (i % 2 ? 0 : 8);
    return sum % UINT16_MAX == 0;
}

static void a_syn_is_released_with_its_options_and_without_its_data(void **state)
{
    struct packet syn;
    assert_true(packet_parse(BYTES(SYN), &syn));
    assert_int_equal(syn.tuple.address, IPV4(198, 51, 100, 1));
    assert_int_equal(syn.tuple.port, 443);
    assert_int_equal(syn.tuple.guest_port, 0xc000);

    auto_buf released = {0};
    packet_add_syn(&released, &syn);
    assert_bytes(bytes_of(released.data + 40, released.len - 40), BYTES("\2\4\5\xb4"));
    assert_true(checksum_holds(&released));
}

static void refusals_answer_the_syn(void **state)
{
    struct packet syn;
    auto_buf reset = {0};
    auto_buf unreachable = {0};
    assert_true(packet_parse(BYTES(SYN), &syn));
    packet_add_reset(&reset, &syn);
    assert_bytes(bytes_of(reset.data + 12, 22),
                 BYTES(SERVER GUEST "\1\xbb\xc0\0\0\0\0\0\0\0\0\x08\x50\x14"));
    assert_true(checksum_holds(&reset));
    packet_add_unreachable(&unreachable, bytes_of(SYN, 29), 1);
    assert_bytes(bytes_of(unreachable.data + 28, unreachable.len - 28), bytes_of(SYN, 29));
    assert_true(checksum_holds(&unreachable));
}

static void what_begins_nothing_is_ignored(void **state)
{
    static const struct bytes packets[] = {
        BYTES_INIT(IP("\x40\0", "\6", "\xc6\x13\xff\3") TCP("\2")),
        BYTES_INIT(IP("\0\1", "\6", GUEST) TCP("\2")),
        BYTES_INIT(IP("\x40\0", "\6", GUEST) TCP("\x12")),
        BYTES_INIT(IP("\x40\0", "\6", GUEST) TCP("\6")),
        BYTES_INIT(IP("\x40\0", "\1", GUEST) "\3\3\0\0"),
    };
    struct packet packet;
    for (EACH(it, packets))
        check(!packet_parse(*it, &packet), "packet %td was taken", it - packets);
    for (size_t len = 0; len < 44; len++) {
        auto_free uint8_t *cut = exact_copy(SYN, len);
        assert_false(packet_parse(bytes_of(cut, len), &packet));
    }
    assert_true(packet_parse(BYTES(IP("\x40\0", "\1", GUEST) "\x08\0\0\0"), &packet));
}

RUN_TESTS(TEST(a_syn_is_released_with_its_options_and_without_its_data),
          TEST(refusals_answer_the_syn), TEST(what_begins_nothing_is_ignored))
