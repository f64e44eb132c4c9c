"""Confines a worker on Linux, without root.

Rules:
- Landlock lets it read its libraries, fonts and time zones, and nothing else. It can write nowhere.
- seccomp lets it make only the system calls that computing and reading need. So it has no network, starts no program,
  and cannot signal or trace another process.
- A refused act fails with PermissionError. It does not kill the worker, since libraries try such things and carry on.
- Each of the two is used if it works here. `Sandbox.gaps` says what is left open.
"""

import ctypes
import errno
import mimetypes
import os
import signal
import sys
import sysconfig
import zoneinfo
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import gateway

_SYSTEM_FILES = (
    *("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/etc/ld.so.cache"),
    *("/usr/share/fonts", "/usr/local/share/fonts", "/usr/share/X11/fonts"),
    *("/etc/localtime", *zoneinfo.TZPATH, *mimetypes.knownfiles, "/dev/null", "/dev/urandom"),
)
_SYSTEM_CALLS = (
    *("read", "readv", "pread64", "write", "writev", "lseek", "_llseek", "close", "poll", "ppoll"),
    *("stat", "lstat", "fstat", "newfstatat", "statx", "stat64", "lstat64", "fstat64", "fstatat64"),
    *("access", "faccessat", "faccessat2", "readlink", "readlinkat", "getdents64", "getcwd"),
    *("brk", "mmap", "mmap2", "munmap", "mremap", "mprotect", "madvise"),
    *("futex", "futex_time64", "set_robust_list", "rseq", "sched_yield", "sched_getaffinity", "exit", "exit_group"),
    *("rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "sigreturn", "sigaltstack", "restart_syscall", "setitimer"),
    *("clock_gettime", "clock_gettime64", "clock_getres", "gettimeofday", "time", "nanosleep", "clock_nanosleep"),
    *("getpid", "gettid", "getuid", "geteuid", "getgid", "getegid", "getrandom", "getrusage", "uname", "sysinfo"),
)
_F_GETFD, _F_SETFD, _F_GETFL = 1, 2, 3
_CLONE_THREAD = 0x10000
_PR_SET_PDEATHSIG, _PR_SET_DUMPABLE, _PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS = 1, 4, 22, 38
_SECCOMP_MODE_FILTER = 2
_BPF_INSTRUCTION_BYTES = 8

_NOT_LINUX = "Workers can read this user's files and use the network. To confine them, run the gateway on Linux."
_NO_LANDLOCK = "Workers can read this user's files. Use Linux 5.13 or later, with Landlock on and its calls allowed."
_NO_SECCOMP = "Workers can use the network and signal this user's processes. Install libseccomp2, and allow seccomp."

_libc = ctypes.CDLL(None, use_errno=True)


class Sandbox:
    """The Landlock and seccomp rules. They are prepared once in the fork server, and entered by each worker."""

    def __init__(self, private: Collection[Path]) -> None:
        """`private` names files and folders that stay closed even where they lie among the libraries."""
        self._steps: list[Callable[[], None]] = []
        self.gaps: list[str] = []
        if sys.platform == "linux":
            self._steps.append(partial(_prctl, _PR_SET_PDEATHSIG, signal.SIGKILL))  # end with the fork server
            self._add(partial(_landlock, private), _NO_LANDLOCK)
            if self.gaps:  # else a worker could read another's memory, and so its mail, in /proc
                self._steps.append(partial(_prctl, _PR_SET_DUMPABLE, 0))
            self._add(_seccomp, _NO_SECCOMP)
        else:
            self.gaps.append(_NOT_LINUX)

    def enter(self) -> None:
        for step in self._steps:
            step()

    def _add(self, prepare: Callable[[], Callable[[], None]], gap: str) -> None:
        with suppress(Exception):  # the libraries raise many kinds of error on a system that lacks the feature
            if _works(step := prepare()):
                self._steps.append(step)
                return
        self.gaps.append(gap)


def readable_paths(import_path: Collection[str], private: Collection[Path]) -> set[Path]:
    """What a worker may read: whole folders of installed libraries, but of any other folder only its Python code."""
    package = Path(gateway.__file__).resolve().parent
    closed = {path.resolve() for path in private}
    standard = Path(sysconfig.get_path("stdlib")).resolve()
    wanted = {package, standard, Path(sys.base_prefix, "lib"), *map(Path, _SYSTEM_FILES)}
    for entry in (Path(entry).resolve() for entry in import_path):
        # Some installers link each file to a store of their own, and Landlock judges where a link leads.
        installed = {metadata.resolve().parents[1] for metadata in entry.glob("*.dist-info/METADATA")}
        wanted |= installed - {entry}
        is_library = installed or entry.name.endswith("-packages") or entry.is_relative_to(standard)
        if entry.is_file() or (is_library and entry not in closed and not (entry / "pyproject.toml").exists()):
            wanted.add(entry)
        else:
            closed.add(entry)
            wanted.update(_code_in(entry))
    return {found for path in wanted for found in _without(path.resolve(), closed)}


def _code_in(folder: Path) -> Iterator[Path]:
    yield from (marker.parent for marker in folder.glob("*/__init__.py"))
    for pattern in ("*.py", "*.so", "*.libs", "*.dist-info"):
        yield from folder.glob(pattern)


def _without(path: Path, closed: Collection[Path]) -> Iterator[Path]:
    """`path`, or the pieces of it that are left without the closed ones. Landlock can only allow, not deny."""
    if path in closed:
        if (path / "__init__.py").exists():  # the gateway was started inside a package
            yield from (found for code in _code_in(path) for found in _without(code, closed))
    elif any(other.is_relative_to(path) for other in closed):
        for child in path.glob("*"):
            if not child.is_symlink():
                yield from _without(child, closed)
    else:
        yield path


def _landlock(private: Collection[Path]) -> Callable[[], None]:
    from landlock import FSAccess, Ruleset, landlock_abi_version

    if not _works(landlock_abi_version):
        raise OSError(errno.ENOSYS, "no Landlock")
    paths = readable_paths(sys.path, private)
    rules = Ruleset()
    for path in paths:
        with suppress(OSError):  # most systems lack some of them
            ctypes.set_errno(0)  # the library takes any errno for a failure, an earlier one too
            rules.allow(path, rules=FSAccess.READ_FILE | FSAccess.READ_DIR if path.is_dir() else FSAccess.READ_FILE)
    # The import system must list a folder to find a module in it. This shows names, never content.
    for folder in {path.parent for path in paths if path.suffix in (".py", ".so", ".dist-info")}:
        with suppress(OSError):
            ctypes.set_errno(0)
            rules.allow(folder, rules=FSAccess.READ_DIR)
    ctypes.set_errno(0)
    return partial(rules.apply)


def _seccomp() -> Callable[[], None]:
    import pyseccomp as seccomp

    if not _works(seccomp.get_api):
        raise OSError(errno.ENOSYS, "no seccomp")
    rules = seccomp.SyscallFilter(seccomp.ERRNO(errno.EACCES))
    writing = os.O_ACCMODE | os.O_CREAT | os.O_TRUNC
    for name in _SYSTEM_CALLS:
        with suppress(OSError):  # an older libseccomp does not know them all
            rules.add_rule(seccomp.ALLOW, name)
    rules.add_rule(seccomp.ALLOW, "open", seccomp.Arg(1, seccomp.MASKED_EQ, writing, 0))
    rules.add_rule(seccomp.ALLOW, "openat", seccomp.Arg(2, seccomp.MASKED_EQ, writing, 0))
    for command in (_F_GETFD, _F_SETFD, _F_GETFL):
        rules.add_rule(seccomp.ALLOW, "fcntl", seccomp.Arg(1, seccomp.EQ, command))
    rules.add_rule(seccomp.ALLOW, "prlimit64", seccomp.Arg(2, seccomp.EQ, 0))  # to read a limit, not to set it
    # Picture decoders start threads. A filter cannot see the flags of clone3, so libc is sent back to clone.
    rules.add_rule(seccomp.ALLOW, "clone", seccomp.Arg(0, seccomp.MASKED_EQ, _CLONE_THREAD, _CLONE_THREAD))
    rules.add_rule(seccomp.ERRNO(errno.ENOSYS), "clone3")
    # Compiled here, once: `rules.load()` would compile it again in every worker.
    read_end, write_end = os.pipe()  # not `os.memfd_create`, which some builds of Python lack
    with os.fdopen(read_end, "rb") as source:
        with os.fdopen(write_end, "wb") as sink:
            rules.export_bpf(sink)
        code = source.read()
    return partial(_load_filter, _Program(len(code) // _BPF_INSTRUCTION_BYTES, code))


class _Program(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("code", ctypes.c_char_p))


def _load_filter(program: _Program) -> None:
    _prctl(_PR_SET_NO_NEW_PRIVS, 1)
    _prctl(_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER, ctypes.addressof(program))


def _prctl(option: int, first: int, second: int = 0) -> None:
    if _libc.prctl(option, *map(ctypes.c_ulong, (first, second, 0, 0))):
        raise OSError(ctypes.get_errno(), "prctl")


def _works(step: Callable[[], object]) -> bool:
    """Whether `step` succeeds in a child process. A service manager's own filter may kill whoever makes the call."""
    if not (child := os.fork()):
        try:
            step()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0
