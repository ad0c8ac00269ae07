"""The options of `export`, checked and passed to the writer of each language."""

import keyword
import re
from typing import Any, get_args

from nearfit.core.errors import InputError, Name
from nearfit.core.inputs.checks import one_of
from nearfit.polynomial.formulas import code, text
from nearfit.polynomial.formulas.notation import Language, NamedPolynomial
from nearfit.polynomial.formulas.spreadsheet import spreadsheet

_C_RESERVED = re.compile(
    r"_[A-Z_]\w*|alignas|alignof|asm|auto|bool|break|case|char|const|constexpr|continue|default|do"
    r"|double|else|enum|extern|false|float|for|goto|if|inline|int|linux|long|main|nullptr|register"
    r"|restrict|return|short|signed|sizeof|static|static_assert|struct|switch|thread_local|true"
    r"|typedef|typeof|typeof_unqual|union|unix|unsigned|void|volatile|while"
)


def check_options(language: str, name: str, dtype: Any) -> bool:
    """Refuse bad ones, and say whether the code is to be in float32."""
    one_of(language, "language", get_args(Language))
    is_reserved = _C_RESERVED.fullmatch if language == "c" else keyword.iskeyword
    if not (isinstance(name, str) and name.isascii() and name.isidentifier()) or is_reserved(name):
        raise InputError(
            Name("name"),
            f" must be an identifier that is not reserved, such as 'calibrate', not {name!r}",
        )
    type_name = str(getattr(dtype, "__name__", dtype))
    is_single = one_of(type_name, "dtype", ("float64", "float32")) == "float32"
    if is_single and language != "c":
        raise InputError("only C can be float32; leave out ", Name("dtype"), " or export C")
    return is_single


def export(curve: NamedPolynomial, language: str, name: str, cells: Any, dtype: Any) -> str:
    is_single = check_options(language, name, dtype)
    if language == "c":
        return code.c(curve, name, is_single)
    if language == "python":
        return code.python(curve, name)
    if language == "excel":
        return spreadsheet(curve, cells)
    return text.latex(curve) if language == "latex" else text.full(curve)
