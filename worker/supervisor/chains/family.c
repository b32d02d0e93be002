#include "worker/supervisor/chains/family.h"

#include "base/io.h"
#include "worker/confine/chain.h"

#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    /* Those of fork_sibling. Any other could share memory or descriptors between two branches. */
    FORK_FLAGS = CLONE_PARENT | CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID | SIGCHLD,
};

int family_new(struct loop *loop, const char *scratch_root, struct family **ret, struct error *err) {
    struct family_folder folder;
    int result = family_folder_make(scratch_root, &folder, err);
    if (result < 0)
        return result;
    *ret = xmalloc(sizeof **ret);
    **ret = (struct family){.loop = loop, .folder = folder, .listener.fd = -1};
    return 0;
}

/* Lets the call go on where `error` is 0. Only registers are judged, which no other thread can change in the
 * meantime. It returns false where the caller no longer waits. */
static bool answer(const struct family *family, const struct seccomp_notif *call, int error) {
    struct seccomp_notif_resp response = {
        .id = call->id, .error = -error, .flags = error ? 0 : SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    return ioctl(family->listener.fd, SECCOMP_IOCTL_NOTIF_SEND, &response) == 0;
}

static bool is_thread_of(pid_t process, pid_t thread) {
    return process > 0 && tgkill(process, thread, 0) == 0;
}

static void decide_on_fork(struct family *family, const struct seccomp_notif *call) {
    /* Members are listed newest first, and a parent forks in the order in which it was asked. */
    struct member *asked = NULL;
    for (struct member *member = family->members; member; member = member->next)
        if (member->birth == BIRTH_ASKED && member->parent &&
            member->parent->cell->child.pid == (pid_t)call->pid)
            asked = member;
    if (!asked || call->data.args[0] != FORK_FLAGS)
        answer(family, call, EPERM);
    else if (answer(family, call, 0))
        asked->birth = BIRTH_FORKED;
}

/* The member whose process makes `call`, or NULL. */
static struct member *find_announced(const struct family *family, const struct seccomp_notif *call) {
    pid_t pid = (pid_t)call->pid;
    struct member *found = NULL;
    for (struct member *member = family->members; member; member = member->next) {
        if (member->cell->child.pid == pid) /* One process cannot answer for two forks. */
            return NULL;
        if (member->ticket == (int64_t)call->data.args[CONFINE_TICKET_ARGUMENT])
            found = member;
    }
    bool is_expected = found && found->birth == BIRTH_FORKED && found->cell->state == CELL_FORKING;
    return is_expected && is_thread_of(pid, pid) ? found : NULL;
}

static void decide_on_announcement(struct family *family, const struct seccomp_notif *call) {
    struct member *member = find_announced(family, call);
    if (!member) {
        answer(family, call, EPERM);
    } else if (answer(family, call, 0)) {
        cell_set_pid(member->cell, (pid_t)call->pid);
        member->birth = BIRTH_DONE;
        member->born(member->context);
    }
}

static void on_listener(void *context, uint32_t events) {
    struct family *family = context;
    struct seccomp_notif call = {0};
    if (!(events & EPOLLIN)) /* No process is left. */
        watch_stop(&family->listener);
    else if (ioctl(family->listener.fd, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
        return; /* A signal has interrupted the call. */
    else if (call.data.nr == SYS_clone)
        decide_on_fork(family, &call);
    else if (call.data.nr == SYS_prctl)
        decide_on_announcement(family, &call);
    else if (call.data.nr == SYS_kill || call.data.nr == SYS_tgkill)
        answer(family, &call, is_thread_of((pid_t)call.data.args[0], (pid_t)call.pid) ? 0 : EPERM);
    else
        answer(family, &call, ENOSYS);
}

void family_start(struct family *family, pid_t group, int listener) {
    family->group = group;
    family->can_fork = listener >= 0;
    if (listener >= 0)
        watch_start(&family->listener, family->loop, listener, EPOLLIN, on_listener, family);
}

void family_join(struct family *family, struct member *member) {
    member->family = family;
    member->ticket = ++family->last_ticket;
    member->next = family->members;
    family->members = member;
}

void family_kill(struct family *family) {
    family->can_fork = false;
    /* The group's number cannot pass to another while we have a child in it, and only we reap those. */
    siginfo_t info;
    if (family->group > 0 && waitid(P_PGID, (id_t)family->group, &info, WEXITED | WNOHANG | WNOWAIT) == 0)
        kill(-family->group, SIGKILL);
}

void family_leave(struct member *member) {
    struct family *family = member->family;
    for (struct member **link = &family->members; *link;) {
        if ((*link)->parent == member)
            (*link)->parent = member->parent;
        if (*link == member)
            *link = member->next;
        else
            link = &(*link)->next;
    }
    if (family->members)
        return;
    family_kill(family);
    watch_stop(&family->listener);
    close_fd(&family->listener.fd);
    family_folder_remove(&family->folder, family->loop);
    free(family);
}
