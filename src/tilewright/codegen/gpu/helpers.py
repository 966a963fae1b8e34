"""Small functions, each defined only for the types that it is used on. They keep the rules of `ir.semantics`.

A use is named for its result's type, and then for its argument's if that differs: `tw_saturate_int8_float32`.
"""

import re
from string import Template

from tilewright.codegen.gpu.dialect import Dialect

_PAIR = "$T a, $T b"
_SHIFT = "(b & (8 * sizeof($T) - 1))"

_HELPERS = {  # The parameters and body of each.
    "bits": ("$From x", "union { $From from; $T to; } both; both.from = x; return both.to;"),
    "min": (_PAIR, "return a < b || a != a ? a : b;"),
    "max": (_PAIR, "return a > b || a != a ? a : b;"),
    "add": (_PAIR, "return ($T)(($Wrapping)a + ($Wrapping)b);"),
    "sub": (_PAIR, "return ($T)(($Wrapping)a - ($Wrapping)b);"),
    "mul": (_PAIR, "return ($T)(($Wrapping)a * ($Wrapping)b);"),
    "neg": ("$T a", "return tw_sub_$t(0, a);"),
    "abs": ("$T a", "return a > 0 ? a : tw_neg_$t(a);"),
    "shl": (_PAIR, f"return ($T)(($Wrapping)a << {_SHIFT});"),
    "shr": (_PAIR, f"return ($T)(a >> {_SHIFT});"),
    "div": (_PAIR, "return b ? a / b : 0;"),
    "rem": (_PAIR, "return b ? a % b : 0;"),
    "truncdiv": (_PAIR, "return b == -1 ? tw_neg_$t(a) : tw_div_$t(a, b);"),
    "truncmod": (_PAIR, "return b == -1 ? 0 : tw_rem_$t(a, b);"),
    "floordiv": (_PAIR, "$T r = tw_truncmod_$t(a, b); return tw_truncdiv_$t(a, b) - (r != 0 && (r < 0) != (b < 0));"),
    "mod": (_PAIR, "$T r = tw_truncmod_$t(a, b); return r != 0 && (r < 0) != (b < 0) ? r + b : r;"),
    # A zero in a constant table cancels even an infinity.
    "scale": ("$T entry, $T x", "return entry == 0 ? ($T)-0.0f : entry * x;"),
    "saturate": (
        "$From x, $T least, $T most",
        "return x != x ? 0 : x <= ($From)least ? least : x >= ($From)most ? most : ($T)x;",
    ),
    # Notes that an index is out of range, and gives a value with which the run can end safely.
    "fail": ("${Global}int* status, int error", "*status = error; return 0;"),
}
_TYPE = r"(bool|float(?:32|64)|u?int(?:8|16|32|64))"
_USE = re.compile(rf"\btw_({'|'.join(_HELPERS)})_{_TYPE}(?:_{_TYPE})?(?=\()")


def helpers_for(text: str, dialect: Dialect) -> list[str]:
    """The definitions that `text` uses, directly or not, each after those that it uses itself."""
    found: dict[str, str] = {}

    def define(user: str) -> None:
        for use in _USE.finditer(user):
            if use[0] not in found:
                name, result, source = use.groups()
                types = {"T": result, "From": source or result, "Wrapping": "uint64"}
                words = {key: dialect.type(dtype) for key, dtype in types.items()}
                parameters, body = (
                    Template(part).substitute(words, t=result, Global=dialect.global_space) for part in _HELPERS[name]
                )
                define(body)
                found[use[0]] = f"{dialect.helper} {words['T']} {use[0]}({parameters}) {{ {body} }}"

    define(text)
    return [*found.values(), *(code for name, code in dialect.primitives.items() if f"tw_{name}(" in text)]
