"""Branches, loops, sequences, optionals and a model's own functions."""

import numpy as np

from .cases import Cases

BRANCH = """(float[3] x, bool c) => (float[] y) <float[3] w = {1, 2, 3}> {
    doubled = Add (x, x)
    y = If (c) <
        then_branch = yes () => (float[] a) { a = Mul (doubled, w) },
        else_branch = no () => (float[] b) { b = Concat <axis = 0> (x, w) }
    >
}"""

COUNTED = """(float[2] x) => (float[2] y, float[3, 2] all) <int64 three = {3}, bool yes = {1}> {
    y, all = Loop (three, yes, x) <
        body = trip (int64 i, bool c, float[2] s) => (bool d, float[2] t, float[2] out) {
            d = Identity (c)
            k = Cast <to = 1> (i)
            out = Mul (s, k)
            t = Add (out, x)
        }
    >
}"""

UNTIL = """(float[1] x, int64 most) => (float[n] y, float[m] all) <float limit = {20}, bool yes = {1}> {
    y, all = Loop (most, yes, x) <
        body = trip (int64 i, bool c, float[k] s) => (bool d, float[l] t, float total) {
            t = Concat <axis = 0> (s, s)
            total = ReduceSum <keepdims = 0> (t)
            d = Less (total, limit)
        }
    >
}"""

SCAN = """(float[2] s, float[2, 3] a, float[3, 2] b) => (float[2] last, float[2, 3] all) {
    last, all = Scan (s, a, b) <
        num_scan_inputs = 2, scan_input_axes = [1, 0], scan_input_directions = [0, 1],
        scan_output_axes = [1], scan_output_directions = [1],
        body = step (float[2] t, float[2] p, float[2] q) => (float[2] u, float[2] out) {
            out = Mul (t, p)
            u = Add (out, q)
        }
    >
}"""

OLD_SCAN = """(float[2, 2] s, float[2, 3, 2] a) => (float[2, 2] last, float[2, 3, 2] all) {
    last, all = Scan ("", s, a) <
        num_scan_inputs = 1,
        body = step (float[2] t, float[2] p) => (float[2] u, float[2] out) {
            u = Add (t, p)
            out = Neg (u)
        }
    >
}"""

# The position and the sizes are inputs, or constants.
SEQUENCES = """(float[2, 5] x INPUTS) => (float[] one, int64 n, float[] joined, float[] stack) <
    int64 last = {-1} CONSTANTS
> {
    parts = SplitToSequence <axis = 1> (x, size)
    one = SequenceAt (parts, at)
    more = SequenceInsert (parts, x, at)
    fewer = SequenceErase (more, last)
    n = SequenceLength (fewer)
    mapped = SequenceMap (fewer, x) <
        body = each (float[] part, float[] whole) => (float[] out) {
            total = ReduceSum (whole)
            out = Add (part, total)
        }
    >
    joined = ConcatFromSequence <axis = -1> (mapped)
    pair = SequenceConstruct (one, one)
    stack = ConcatFromSequence <axis = 1, new_axis = 1> (pair)
}"""

APPENDING = """(float[2] x, int64 n) => (float[] y) <bool yes = {1}> {
    none = SequenceEmpty <dtype = 1> ()
    all, unused = Loop (n, yes, none, x) <
        body = trip (int64 i, bool c, seq(float[]) s, float[] v) => (bool d, seq(float[]) t, float[] w) {
            d = Identity (c)
            t = SequenceInsert (s, v)
            w = Concat <axis = 0> (v, x)
        }
    >
    y = ConcatFromSequence <axis = 0> (all)
}"""

OPTIONALS = """(float[2] x, bool c) => (bool has, float[2] y) {
    maybe = If (c) <
        then_branch = yes () => (optional(float[2]) a) { a = Optional (x) },
        else_branch = no () => (optional(float[2]) b) { b = Optional <type = float[2]> () }
    >
    has = OptionalHasElement (maybe)
    y = If (has) <
        then_branch = full () => (float[2] d) { d = OptionalGetElement (maybe) },
        else_branch = empty () => (float[2] e) { e = Neg (x) }
    >
}"""

FUNCTIONS = """(float[4] x) => (float[4] y) {
    a = local.Outer <slope = 0.5, shift = 3.0> (x)
    b = local.Outer <shift = -1.0> (x)
    y = local.Inner (a, b)
}
<domain: "local", opset_import: ["": 21, "local": 1]>
Outer <shift, slope: float = 0.25> (x) => (y) {
    offset = Constant <value_float: float = @shift> ()
    y = local.Inner <alpha: float = @slope> (x, offset)
}
<domain: "local", opset_import: ["": 21]>
Inner <alpha> (x, z) => (y) {
    bent = LeakyRelu <alpha: float = @alpha> (x)
    y = Add (bent, z)
}"""


def add(c: Cases) -> None:
    for flag in (True, False):
        c.text("If", BRANCH, x=c.floats(3), c=np.array(flag))
        c.text("optionals", OPTIONALS, x=c.floats(2), c=np.array(flag))
    c.text("a counted Loop", COUNTED, x=c.floats(2))
    for most in (0, 2, 99):
        c.text("a Loop that grows", UNTIL, x=np.array([1.5], np.float32), most=np.array(most))
    c.text("Scan", SCAN, s=c.floats(2), a=c.floats(2, 3), b=c.floats(3, 2))
    c.text("Scan of a batch", OLD_SCAN, opset=8, s=c.floats(2, 2), a=c.floats(2, 3, 2))
    fixed = SEQUENCES.replace("INPUTS", "")
    fixed = fixed.replace("CONSTANTS", ", int64 at = {-2}, int64 size = {2}")
    c.text("constant sequences", fixed, x=c.floats(2, 5))
    given = SEQUENCES.replace("INPUTS", ", int64 at, int64[3] size").replace("CONSTANTS", "")
    c.text("sequences", given, x=c.floats(2, 5), at=np.array(-2), size=np.array([1, 3, 1]))
    c.text("a sequence in a loop", APPENDING, x=c.floats(2), n=np.array(3))
    c.text("functions", FUNCTIONS, x=np.array([-2, -1, 1, 2], np.float32))
