"""How names and comments are written. What any dialect reserves, all avoid."""

import re
from collections.abc import Container

from tilewright.ir import semantics

_KEYWORDS = """alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t
class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue decltype default
delete do double dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable
namespace new noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires
return short signed sizeof static static_assert static_cast struct switch template this thread_local throw true try
typedef typeid typename typeof union unsigned using virtual void volatile wchar_t while xor xor_eq
complex constant generic global half imaginary kernel local pipe quad read_only read_write restrict uniform vec_step
write_only"""
# What generated code refers to, and the macros of the system's headers that are not in capitals.
_IN_USE = """blockDim blockIdx gridDim threadIdx warpSize dim3 memcpy std stream status memory main barrier
errno linux unix stdin stdout stderr math_errhandling"""
MATH_NAMES = {name: name for name in semantics.MATH_FUNCTIONS} | {"round": "rint", "abs": "fabs", "truncmod": "fmod"}
_RESERVED = {*_KEYWORDS.split(), *_IN_USE.split(), *(name + end for name in MATH_NAMES.values() for end in ("", "f"))}
_RISKY = re.compile(
    r"[A-Z][A-Z0-9_]{2,}[flq]?|(cuda|make_|tw_|get_|vload|vstore|cl_|[LMP]_).*|.*_t"
    r"|(float|double|half|quad|bool|u?(char|short|int|long|longlong))\d*"
)


def identifier(wanted: str, *taken: Container[str]) -> str:
    """A user's name becomes an identifier and nothing more."""
    # A loop that was split again and again keeps the initials: i_outer_inner is i_oi.
    wanted = re.sub(r"(_outer|_inner){2,}", lambda pieces: "_" + "".join(re.findall("_(.)", pieces[0])), wanted)
    base = re.sub(r"[\W_]+", "_", wanted, flags=re.ASCII)[:40].strip("_") or "t"
    base = f"t{base}" if base[0].isdigit() or base.startswith("tw_") else base
    name, count = f"{base}_" if base in _RESERVED or _RISKY.fullmatch(base) else base, 1
    while any(name in names for names in taken):
        count += 1
        name = f"{base}_{count}"
    return name


def comment(text: str) -> str:
    """A line comment, less whatever could end it or continue it."""
    return "// " + re.sub(r"[^ -~]|\\|\?(?=\?)", "_", text)
