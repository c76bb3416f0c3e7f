#include "peer/lobby.h"

#include "base/text.h"

/* Returns the number of seats that the address has. */
static int change_share(struct lobby *lobby, const char *address, int by)
{
    int count = 0;
    for (struct seat *seat = lobby->seats; seat < lobby->seats + lobby->count; seat++) {
        if (text_equal(seat->address, address)) {
            seat->share += by;
            count++;
        }
    }
    return count;
}

static void vacate(struct lobby *lobby, size_t index)
{
    struct seat *seat = &lobby->seats[index];
    change_share(lobby, seat->address, -1);
    memmove(seat, seat + 1, (--lobby->count - index) * sizeof *seat);
}

static void make_room(struct lobby *lobby)
{
    size_t greediest = 0;
    for (size_t i = 1; i < lobby->count; i++)
        if (lobby->seats[i].share > lobby->seats[greediest].share)
            greediest = i;
    tcp_reset(lobby->seats[greediest].fd);
    vacate(lobby, greediest);
}

void lobby_enter(struct lobby *lobby, int fd)
{
    struct seat seat = {.fd = fd};
    tcp_remote_host(fd, seat.address);
    HOLD(&lobby->lock);
    if (lobby->count == LOBBY_SEATS)
        make_room(lobby);
    seat.share = 1 + change_share(lobby, seat.address, 1);
    lobby->seats[lobby->count++] = seat;
}

void lobby_leave(struct lobby *lobby, int fd)
{
    HOLD(&lobby->lock);
    for (size_t i = 0; i < lobby->count; i++) {
        if (lobby->seats[i].fd == fd) {
            vacate(lobby, i);
            return;
        }
    }
}
