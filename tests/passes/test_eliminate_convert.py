from aot.passes.eliminate_convert import eliminate_convert
from tests.passes.graphs import keeps, rewrites


def test_a_cast_through_a_wider_type_goes():
    rewrites(
        eliminate_convert,
        """
        graph(%0: f32[2,3])
          %1: f64[2,3] = map(%0, expr=float64($0))
          %2: f64[3,2] = view(%1, layout=[1,3])
          %3: f32[3,2] = map(%2, expr=float32($0))
          return %3
        """,
        """
        graph(%0: f32[2,3])
          %1: f32[3,2] = view(%0, layout=[1,3])
          return %1
        """,
        exact=True,
    )


def test_small_integers_fit_a_float():
    rewrites(
        eliminate_convert,
        """
        graph(%0: i16[4])
          %1: f32[4] = map(%0, expr=float32($0))
          %2: i32[4] = map(%1, expr=int32($0))
          return %2
        """,
        """
        graph(%0: i16[4])
          %1: i32[4] = map(%0, expr=int32($0))
          return %1
        """,
    )


def test_float32_does_not_hold_int32():
    keeps(
        eliminate_convert,
        """
        graph(%0: i32[4])
          %1: f32[4] = map(%0, expr=float32($0))
          %2: i32[4] = map(%1, expr=int32($0))
          return %2
        """,
    )


def test_float64_does_not_hold_int64():
    keeps(
        eliminate_convert,
        """
        graph(%0: i64[4])
          %1: f64[4] = map(%0, expr=float64($0))
          %2: i64[4] = map(%1, expr=int64($0))
          return %2
        """,
    )


def test_an_unsigned_type_does_not_hold_negatives():
    keeps(
        eliminate_convert,
        """
        graph(%0: i8[4])
          %1: u32[4] = map(%0, expr=uint32($0))
          %2: i64[4] = map(%1, expr=int64($0))
          return %2
        """,
    )


def test_a_float_saturates_where_an_integer_would_wrap():
    keeps(
        eliminate_convert,
        """
        graph(%0: i16[4])
          %1: f32[4] = map(%0, expr=float32($0))
          %2: i8[4] = map(%1, expr=int8($0))
          return %2
        """,
    )


def test_rounding_to_half_precision_stays():
    keeps(
        eliminate_convert,
        """
        graph(%0: f32[4])
          %1: f16[4] = map(%0, expr=float16($0))
          %2: f32[4] = map(%1, expr=float32($0))
          return %2
        """,
    )
