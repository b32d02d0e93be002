"""Makes this kernel look like an older one to a child process."""

import ctypes
import errno
import platform
import struct

LANDLOCK_CREATE_RULESET = 444
CLONE, KILL, SECCOMP = {"x86_64": (56, 62, 317), "aarch64": (220, 129, 277)}[platform.machine()]
SECCOMP_FILTER_FLAG_NEW_LISTENER = 8
PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS, SECCOMP_MODE_FILTER = 22, 38, 2
_libc = ctypes.CDLL(None, use_errno=True)


def landlock_abi():
    return max(0, _libc.syscall(*map(ctypes.c_long, (LANDLOCK_CREATE_RULESET, 0, 0, 1))))


def _load_filter(instructions):
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in instructions))
    program = struct.pack("HP", len(instructions), ctypes.addressof(code))
    assert _libc.prctl(*map(ctypes.c_long, (PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))) == 0
    assert _libc.prctl(PR_SET_SECCOMP, ctypes.c_long(SECCOMP_MODE_FILTER), program) == 0


def hide_landlock():
    """For `preexec_fn`: a seccomp filter answers as a kernel that was built without Landlock does."""
    _load_filter(
        [
            (0x20, 0, 0, 0),  # load the call's number
            (0x15, 0, 1, LANDLOCK_CREATE_RULESET),  # skip one unless it is this
            (0x06, 0, 0, 0x50000 | errno.ENOSYS),
            (0x06, 0, 0, 0x7FFF0000),  # allow
        ]
    )


def hide_seccomp_listeners():
    """For `preexec_fn`: asking for a listener fails, as in a container whose runtime has one already."""
    _load_filter(
        [
            (0x20, 0, 0, 0),  # load the call's number
            (0x15, 0, 3, SECCOMP),  # allow it unless it is this
            (0x20, 0, 0, 24),  # load its flags
            (0x45, 0, 1, SECCOMP_FILTER_FLAG_NEW_LISTENER),  # allow it unless they have this
            (0x06, 0, 0, 0x50000 | errno.EBUSY),
            (0x06, 0, 0, 0x7FFF0000),  # allow
        ]
    )
