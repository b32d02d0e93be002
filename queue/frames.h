/* The frame store: immutable frames in Redis, in chunks, and the names that point at them.
 *
 * Every function blocks, fails as conn_call does, and gives -ENOENT for an unknown name or id. */
#pragma once

#include "base/hash.h"
#include "queue/upload.h"

struct frame_info {
    char *name; /* NULL where it was asked for by id */
    struct hash id;
    uint64_t size;       /* of the bytes that hash to the id */
    uint64_t total_size; /* with those of the versions that it was appended to */
    int64_t version;     /* how many times this name was put or appended to */
    int64_t created_ms;
    struct buf summary;   /* the header's packed summary */
    struct buf made_by;   /* packed {run, iteration, id} of the job that kept it, or empty */
    struct upload stored; /* where its bytes are */
};

void frame_info_free(struct frame_info *info);

/* Checks `bytes`, uploads them unless Redis has them, and points `name` at them. `progress` may be NULL. */
int frames_put(struct conn *conn, const char *name, struct span bytes, transfer_progress *progress,
               void *context, struct frame_info *ret, struct error *err);

/* The same with no name, for a job's `keep`, under the rules for a reply's bulk. The finish script must
 * follow soon. -EBADMSG where `bytes` are no frame. */
int frames_stage(struct conn *conn, struct span bytes, struct hash *ret_id, struct error *err);

/* The same with no name, for a job's own file. Redis keeps it for `hold_s`, and while a job refers to it. */
int frames_hold(struct conn *conn, int hold_s, struct span bytes, transfer_progress *progress, void *context,
                struct frame_info *ret, struct error *err);

/* The same for one of a job's `files`, which may hold any bytes. Its id is their hash. */
int frames_hold_file(struct conn *conn, int hold_s, struct span bytes, transfer_progress *progress,
                     void *context, struct error *err);

/* `ref` is a name or an id. With a `run`, that run's kept names come first. */
int frames_stat(struct conn *conn, const char *ref, const char *run, struct frame_info *ret,
                struct error *err);

/* Takes the next part of a frame. A negative errno, with `err` set, ends the fetch. */
typedef int frame_sink(void *context, struct span part, struct error *err);

/* Gives the frame's bytes to `sink` in order. -EBADMSG, after the last part, where they do not match the id.
 */
int frames_fetch(struct conn *conn, const struct frame_info *info, frame_sink *sink, void *context,
                 struct error *err);

/* Says that the caller has this version already. */
typedef bool frame_is_at_hand(void *context, const struct hash *id);

/* The same, and where those bytes are an addition, goes on with its base, and so on down to a plain layout or
 * a version that `is_at_hand`, which may be NULL. paddock.codec.additions opens the result. */
int frames_fetch_all(struct conn *conn, const struct frame_info *info, frame_sink *sink,
                     frame_is_at_hand *is_at_hand, void *context, struct error *err);

/* The queue's names, sorted. The caller frees each entry and the array. */
int frames_list(struct conn *conn, struct frame_info **ret, size_t *ret_count, struct error *err);

/* Forgets the name. Its frame goes once no job, dead letter or other name refers to it. */
int frames_remove(struct conn *conn, const char *name, struct error *err);
