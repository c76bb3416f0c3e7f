/* What a client's first bytes say about where it wants to go. */
#pragma once

#include "policy/name.h"

/* A ClientHello with room to spare, in records of any size that a real client uses. */
#define HELLO_MAX (24 * KIB)

#define POSTGRES_TLS_REQUEST "\0\0\0\x08\x04\xd2\x16\x2f"
#define POSTGRES_REQUEST_SIZE 8

enum hello {
    HELLO_UNSEEN, /* so far, too little to tell */
    HELLO_PLAIN,  /* not TLS */
    HELLO_NAMELESS,
    HELLO_NAMED,
    HELLO_MALFORMED, /* TLS that a server might read in another way, or with an odd name */
    HELLO_POSTGRES_TLS,
    HELLO_POSTGRES_GSS,
};

/* `ret_name` gets the normalised SNI, or else is emptied. */
enum hello hello_parse(struct bytes data, char ret_name[HOST_NAME_SIZE]);
