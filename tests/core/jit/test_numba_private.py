import re
from pathlib import Path

import nearfit

# Of `numba.core`, Numba's manual documents `cgutils`, `errors` and `event`.
PRIVATE = re.compile(
    r"numba\.misc|numba\.cpython|numba\.np\b"
    r"|numba\.core(?!(\.| import )(cgutils|errors|event)\b(?!,))"
    r"|\b_nrt\b|\.(_cache|_defn|call_conv|fndesc|type_annotation|overloads)\b"
)


def test_numbas_private_interfaces_stand_in_one_package():
    paths = Path(nearfit.__file__).parent.rglob("*.py")
    users = {path.parent.name for path in paths if PRIVATE.search(path.read_text("utf-8"))}
    assert users == {"numba_private"}
