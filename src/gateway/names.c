#include "gateway/names.h"

#include "base/text.h"
#include "base/thread.h"
#include "wire/network.h"

#define REMEMBERED 4096
#define LISTED_MAX 8

/* A ring. The addresses lie apart from the names, so that a search touches few pages. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint32_t addresses[REMEMBERED];
static char names[REMEMBERED][HOST_NAME_SIZE];
static size_t noted;
static uint32_t stand_ins_given;

bool names_is_stand_in(uint32_t address)
{
    return address - NETWORK_STAND_IN_FIRST < NETWORK_STAND_IN_COUNT;
}

static size_t slot_at(ssize_t age)
{
    return (noted - 1 - (size_t)age) % REMEMBERED;
}

/* The age of the newest entry that fits, or -1. NULL is any name, and 0 any stand-in. */
static ssize_t search(const char *name, uint32_t address)
{
    for (ssize_t age = 0; age < (ssize_t)MIN(noted, REMEMBERED); age++) {
        size_t slot = slot_at(age);
        if ((address ? addresses[slot] == address : names_is_stand_in(addresses[slot])) &&
            (!name || text_equal(names[slot], name)))
            return age;
    }
    return -1;
}

static void note(const char *name, uint32_t address)
{
    /* What is asked for again and again must not push all else out. */
    ssize_t age = search(NULL, address);
    if (age >= 0 && age < REMEMBERED / 2 && text_equal(names[slot_at(age)], name))
        return;
    addresses[noted % REMEMBERED] = address;
    TEXT_COPY(names[noted % REMEMBERED], name);
    noted++;
}

void names_note(const char *name, uint32_t address)
{
    HOLD(&lock);
    if (address && !names_is_stand_in(address))
        note(name, address);
}

uint32_t names_stand_in(const char *name)
{
    HOLD(&lock);
    ssize_t age = search(name, 0);
    uint32_t address = age < 0 ? 0 : addresses[slot_at(age)];
    while (!address || (age < 0 && search(NULL, address) >= 0))
        address = NETWORK_STAND_IN_FIRST + stand_ins_given++ % NETWORK_STAND_IN_COUNT;
    note(name, address);
    return address;
}

void names_find(uint32_t address, char ret_name[HOST_NAME_SIZE])
{
    HOLD(&lock);
    ssize_t age = address ? search(NULL, address) : -1;
    text_copy(ret_name, HOST_NAME_SIZE, age < 0 ? "" : names[slot_at(age)]);
}

void names_list(uint32_t address, struct strings *into)
{
    HOLD(&lock);
    for (ssize_t age = 0; age < (ssize_t)MIN(noted, REMEMBERED) && into->count < LISTED_MAX; age++)
        if (addresses[slot_at(age)] == address)
            strings_add(into, names[slot_at(age)]);
}

bool names_gave(const char *name, uint32_t address)
{
    HOLD(&lock);
    return address && search(name, address) >= 0;
}
