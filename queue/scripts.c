#include "queue/scripts.h"

#include "base/embedded.h"

#include <openssl/sha.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FOLDER "queue/lua/"
#define INCLUDE "--include "

struct named_script {
    struct span name;
    struct script script;
};

static struct named_script *scripts;
static size_t script_count;

/* Adds the source, with the files of lib/ that each include line names in place of that line. */
static void assemble(struct buf *whole, const char *source) {
    while (*source) {
        const char *end = strchrnul(source, '\n'), *text = source + strspn(source, " ");
        const char *next = end + (*end == '\n');
        if (strncmp(text, INCLUDE, strlen(INCLUDE)) != 0) {
            buf_add(whole, source, (size_t)(next - source));
        } else {
            for (const char *name = text + strlen(INCLUDE); name < end;) {
                int len = (int)strcspn(name, " \n");
                CLEANUP(free_pointer) char *path = xasprintf(FOLDER "lib/%.*s.lua", len, name);
                assemble(whole, (const char *)embedded(path).data);
                name += len + 1;
            }
        }
        source = next;
    }
}

static void add_script(struct span name, const char *source) {
    scripts = xrealloc(scripts, (script_count + 1) * sizeof *scripts);
    struct named_script *added = &scripts[script_count++];
    struct buf whole = {0};
    assemble(&whole, source);
    *added = (struct named_script){name, {.source = buf_span(&whole)}};
    uint8_t sha[SHA_DIGEST_LENGTH];
    SHA1(added->script.source.data, added->script.source.len, sha);
    for (size_t i = 0; i < sizeof sha; i++)
        snprintf(added->script.sha + 2 * i, 3, "%02x", sha[i]);
}

static void load_scripts(void) {
    for (const struct embedded_file *file = embedded_files; file->path; file++) {
        if (strncmp(file->path, FOLDER, strlen(FOLDER)) != 0)
            continue;
        const char *name = file->path + strlen(FOLDER);
        if (!strchr(name, '/'))
            add_script(span_at(name, strlen(name) - strlen(".lua")), (const char *)file->bytes.data);
    }
}

static const struct script *find_script(const char *name) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_scripts);
    for (size_t i = 0; i < script_count; i++)
        if (span_is(scripts[i].name, name))
            return &scripts[i].script;
    abort(); /* names come only from our own code */
}

void script_begin(struct request *request, const char *name, const char *queue) {
    request_script(request, find_script(name));
    request_add_str(request, "1");
    request_add_key(request, queue, "in");
}

int script_ask(struct conn *conn, struct request *request, struct buf *ret, struct error *err) {
    CLEANUP(answer_free) redisReply *answer = NULL;
    int result = conn_call(conn, request, &answer, err);
    if (result < 0)
        return result;
    ret->len = 0;
    buf_add_span(ret, answer_span(answer));
    return 0;
}

char *queue_key(const char *queue, const char *suffix) {
    return xasprintf("paddock:{%s}:%s", queue, suffix);
}

void request_add_key(struct request *request, const char *queue, const char *suffix) {
    CLEANUP(free_pointer) char *key = queue_key(queue, suffix);
    request_add_str(request, key);
}
