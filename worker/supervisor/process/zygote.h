/* The supervisor's handle on one zygote process. */
#pragma once

#include "schemas/wire.h"
#include "worker/supervisor/process/child_socket.h"
#include "worker/supervisor/process/children.h"
#include "worker/supervisor/process/inbox.h"

struct zygote_hooks {
    /* It can fork. `description` is the payload of ZYGOTE_READY. */
    void (*ready)(void *context, struct span description);
    /* It has finished its tuning, and at least one measure is on. */
    void (*tuned)(void *context);
    /* It is gone, with or without having been ready, and already freed. */
    void (*lost)(void *context, const char *why);
    void *context;
};

struct zygote;

/* `configuration` is the payload of ZYGOTE_CONFIGURE. */
int zygote_start(struct loop *loop, struct span configuration, const struct zygote_hooks *hooks,
                 struct zygote **ret, struct error *err);

/* Kills and frees it. No hook is called. Its cells live on. */
void zygote_stop(struct zygote *zygote);

/* The payload of ZYGOTE_TUNED, which is empty until that has come. */
struct span zygote_tuning(const struct zygote *zygote);

/* Asks for a cell, with these as its socket, stdout and stderr. */
int zygote_fork(struct zygote *zygote, const char *scratch, const int fds[3]);

/* The same for the first cell of a family. `request` is the payload of ZYGOTE_FORK_CHAIN. */
int zygote_fork_chain(struct zygote *zygote, struct span request, const int fds[3]);
