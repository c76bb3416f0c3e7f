/* A command's stream in CBOR, as the API sends it: a sequence of [type, payload] pairs. */
#pragma once

#define STREAM_CBOR_TYPE "application/vnd.vercel.sandbox.command-stream+cbor-seq"

enum stream_record {
    STREAM_STDOUT = 1,    /* bytes */
    STREAM_STDERR = 2,    /* bytes */
    STREAM_ERROR = 3,     /* {code, message} */
    STREAM_COMMAND = 128, /* the command */
};
