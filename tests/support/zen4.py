"""Runs code for Zen 4 on any CPU with AVX2, so that its schedules and intrinsics are tested everywhere.

LLVM cuts the wide vectors in two. Each special instruction becomes a function that does what Intel's manual says.
"""

import re

from tilewright.codegen.llvm import objects
from tilewright.target import host, parse_target
from tilewright.target.description import AVX2

ZEN4 = "llvm -mcpu=znver4"
_CALL = re.compile(r"@llvm\.x86\.(avx512[\w.]+)")


def _sums_of_products(count, group, given, wide, left, right, kind=""):
    """Code for `%sum`, which adds to `%total` each `group` of neighbouring products of `%a` and `%b`."""
    narrow, products, sums = (f"<{n} x {t}>" for n, t in ((count, given), (count, wide), (count // group, wide)))
    lines = [f"%x = {left} {narrow} %a to {products}", f"%y = {right} {narrow} %b to {products}"]
    lines.append(f"%products = {kind}mul {products} %x, %y")
    names = ["%total", *(f"%total{at}" for at in range(1, group)), "%sum"]
    for at in range(group):
        places = ", ".join(f"i32 {place}" for place in range(group - 1 - at, count, group))
        lines.append(
            f"%part{at} = shufflevector {products} %products, {products} poison, <{count // group} x i32> <{places}>"
        )
        lines.append(f"{names[at + 1]} = {kind}add {sums} {names[at]}, %part{at}")
    return "\n".join(lines)


def _conversion(name, lanes):
    """Rounds to nearest even, keeps a NaN one, and takes a subnormal number for zero."""
    given, words, halves = (f"<{lanes} x {element}>" for element in ("float", "i32", "i16"))
    return f"""define internal <{lanes} x bfloat> @{name}({given} %x) alwaysinline #0 {{
        %bits = bitcast {given} %x to {words}
        %high = lshr {words} %bits, splat (i32 16)
        %odd = and {words} %high, splat (i32 1)
        %bias = add {words} %odd, splat (i32 32767)
        %sum = add {words} %bits, %bias
        %near = lshr {words} %sum, splat (i32 16)
        %quiet = or {words} %high, splat (i32 64)
        %is_nan = fcmp uno {given} %x, %x
        %normal = select <{lanes} x i1> %is_nan, {words} %quiet, {words} %near
        %exponent = and {words} %high, splat (i32 32640)
        %is_tiny = icmp eq {words} %exponent, zeroinitializer
        %sign = and {words} %high, splat (i32 32768)
        %code = select <{lanes} x i1> %is_tiny, {words} %sign, {words} %normal
        %short = trunc {words} %code to {halves}
        %result = bitcast {halves} %short to <{lanes} x bfloat>
        ret <{lanes} x bfloat> %result
    }}
    """


def _definition(name):
    bits = int(name.rpartition(".")[2])
    if "cvtneps2bf16" in name:
        return _conversion(name, bits // 32)
    words, halves, octets = f"<{bits // 32} x i32>", f"<{bits // 16} x i16>", f"<{bits // 8} x i8>"
    if "dpbf16ps" in name:
        result, operands = f"<{bits // 32} x float>", f"<{bits // 16} x bfloat>"
        body = _sums_of_products(bits // 16, 2, "bfloat", "float", "fpext", "fpext", "f")
    elif "vpdpbusd" in name:
        result, operands, body = words, octets, _sums_of_products(bits // 8, 4, "i8", "i32", "zext", "sext")
    elif "pmaddw" in name or "vpdpwssd" in name:
        result, operands, body = words, halves, _sums_of_products(bits // 16, 2, "i16", "i32", "sext", "sext")
    else:
        assert "pmaddubs" in name, f"{name} has no stand-in"
        result, operands, body = halves, octets, _sums_of_products(bits // 8, 2, "i8", "i16", "zext", "sext")
        body = (
            body.replace(f"add {halves} %total1, ", f"call {halves} @llvm.sadd.sat({halves} %total1, {halves} ") + ")"
        )
    total = f"{result} %total, " if "dp" in name else ""
    start = "" if total else f"%total = freeze {result} zeroinitializer"
    header = f"define internal {result} @{name}({total}{operands} %a, {operands} %b) alwaysinline #0"
    return f"{header} {{\n{start}\n{body}\nret {result} %sum\n}}\n"


def _portable(text):
    definitions = "".join(map(_definition, sorted(set(_CALL.findall(text)))))
    return _CALL.sub(r"@\1", re.sub(r",\+avx512\w+|declare .*@llvm\.x86\.avx512.*", "", text)) + definitions


def pretend_to_have_zen4(patch):
    """Makes this process build and run for `ZEN4`. It needs AVX2."""
    real, wanted = host.host_features(), set(parse_target(ZEN4).features)
    if real >= wanted or not real >= set(AVX2.features):
        return
    machine, optimised = objects._machine, objects._optimised

    def narrow_machine(triple, architecture, features, level=2):
        return machine(triple, architecture, tuple(name for name in features if "avx512" not in name), level)

    patch.setenv("TILEWRIGHT_CACHE_MB", "0")
    patch.setattr(host, "host_features", lambda: real | wanted)
    patch.setattr(objects, "_machine", narrow_machine)
    patch.setattr(objects, "_optimised", lambda text, *rest: optimised(_portable(text), *rest))
