/* A small cache of OpenSSL objects by name, for threads to share. The oldest entry makes way. */
#pragma once

#include "base/thread.h"

#define RECENT_SIZE 128

struct recent {
    /* Returns a reference, or a copy, that `drop` ends. */
    void *(*share)(void *value);
    void (*drop)(void *value);

    pthread_mutex_t mutex;
    struct recent_entry {
        char *name;
        void *value;
    } entries[RECENT_SIZE];
    size_t oldest;
};

void recent_init(struct recent *recent, void *(*share)(void *), void (*drop)(void *));
void recent_free(struct recent *recent);

/* The caller owns what it gets, and keeps what it puts. */
void *recent_get(struct recent *recent, const char *name);
void recent_put(struct recent *recent, const char *name, void *value);
