"""What Numba knows of this machine."""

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
    """Where this platform keeps an application's cache. Only a `ByteStore` may call this."""
    from numba.misc.appdirs import user_cache_dir

    return str(user_cache_dir(application))


@cache
def processor() -> object:
    """What says which processor machine code is made for. Only a `ByteStore` may call this."""
    from numba.core.registry import cpu_target

    return cpu_target.target_context.codegen().magic_tuple()
