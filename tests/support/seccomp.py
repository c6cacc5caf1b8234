"""Runs a command under a seccomp profile, through the library that Docker uses: PROFILE COMMAND..."""

import ctypes
import errno
import json
import os
import sys
from pathlib import Path

_ACTIONS = {"SCMP_ACT_ALLOW": 0x7FFF0000, "SCMP_ACT_ERRNO": 0x50000 | errno.EPERM}
_OPERATORS = {"SCMP_CMP_MASKED_EQ": 7}
_UNKNOWN_CALL = -1


class _Comparison(ctypes.Structure):
    _fields_ = [
        ("index", ctypes.c_uint),
        ("op", ctypes.c_int),
        ("a", ctypes.c_uint64),
        ("b", ctypes.c_uint64),
    ]


def load(profile):
    library = ctypes.CDLL("libseccomp.so.2")
    library.seccomp_init.restype = ctypes.c_void_p
    context = ctypes.c_void_p(library.seccomp_init(_ACTIONS[profile["defaultAction"]]))
    for rule in profile["syscalls"]:
        tests = [(a["index"], _OPERATORS[a["op"]], a["value"], a["valueTwo"]) for a in rule.get("args", ())]
        array, action = (_Comparison * len(tests))(*tests), _ACTIONS[rule["action"]]
        for name in rule["names"]:
            number = library.seccomp_syscall_resolve_name(name.encode())
            assert number != _UNKNOWN_CALL, name
            assert library.seccomp_rule_add_array(context, action, number, len(tests), array) == 0, name
    assert library.seccomp_load(context) == 0


if __name__ == "__main__":
    load(json.loads(Path(sys.argv[1]).read_text()))
    os.execvp(sys.argv[2], sys.argv[2:])
