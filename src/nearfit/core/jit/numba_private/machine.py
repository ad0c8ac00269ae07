"""What Numba knows of this machine.

`user_cache_folder` and `processor` raise if Numba has moved what they use. So call them only from a
`ByteStore`, where such an error just turns the cache off.
"""

from functools import cache

import numba


def cpu_features() -> set[str]:
    """LLVM's names, such as "avx2", for the instruction sets that compiled code may use."""
    features = numba.config.CPU_FEATURES
    if features is None:
        try:
            from numba.core.codegen import get_host_cpu_features
        except ImportError:
            return set()
        features = get_host_cpu_features()
    return {name[1:] for name in features.split(",") if name.startswith("+")}


def user_cache_folder(application: str) -> str:
    """Where this platform keeps an application's cache."""
    from numba.misc.appdirs import user_cache_dir

    return str(user_cache_dir(application))


@cache
def processor() -> object:
    """A value that identifies the processor for which code is compiled."""
    from numba.core.registry import cpu_target

    return cpu_target.target_context.codegen().magic_tuple()
