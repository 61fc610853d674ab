from functools import partial

from aot.passes.hoist_transposes import hoist_transposes
from tests.passes.graphs import DESKTOP, MICROCONTROLLER, keeps, rewrites

hoist = partial(hoist_transposes, goal=MICROCONTROLLER)


def test_a_map_writes_the_order_that_a_convolution_needs():
    rewrites(
        hoist,
        """
        graph(%0: f32[1,3,5])
          %1: f32[1,3,5] = map(%0, expr=max($0, 0.0))
          %2: f32[1,5,3] = view(%1, layout=[15,1,5])
          %3: f32[1,5,8] = conv(%2, f32[8,1,3]{...}, f32[8]{...}, windows=(k1,), groups=1, fill=0)
          return %3
        """,
        """
        graph(%0: f32[1,3,5])
          %1: f32[1,5,3] = view(%0, layout=[15,1,5])
          %2: f32[1,5,3] = map(%1, expr=max($0, 0.0))
          %3: f32[1,5,8] = conv(%2, f32[8,1,3]{...}, f32[8]{...}, windows=(k1,), groups=1, fill=0)
          return %3
        """,
    )


def test_a_pad_writes_the_order_of_an_output():
    rewrites(
        hoist,
        """
        graph(%0: f32[1,3,5])
          %1: f32[1,4,7] = pad(%0, f32[]{0.0}, amounts=((0,0),(1,0),(0,2)))
          %2: f32[1,7,4] = view(%1, layout=[28,1,7])
          return %2
        """,
        """
        graph(%0: f32[1,3,5])
          %1: f32[1,5,3] = view(%0, layout=[15,1,5])
          %2: f32[1,7,4] = pad(%1, f32[]{0.0}, amounts=((0,0),(0,2),(1,0)))
          return %2
        """,
        exact=True,
    )


def test_each_copy_of_a_concat_comes_from_its_parts():
    rewrites(
        hoist,
        """
        graph(%0: f32[1,3,4], %1: f32[1,2,3])
          %2: f32[1,2,3] = map(%1, expr=max($0, 0.0))
          %3: f32[1,3,2] = view(%2, layout=[6,1,3])
          %4: f32[1,3,6] = concat(%0, %3, axis=2)
          %5: f32[1,6,3] = view(%4, layout=[18,1,6])
          %6: f32[1,6,8] = conv(%5, f32[8,1,3]{...}, f32[8]{...}, windows=(k1,), groups=1, fill=0)
          %7: f32[1,3,4] = view(%4, layout=[18,6,1]+1)
          return %6, %7
        """,
        """
        graph(%0: f32[1,3,4], %1: f32[1,2,3])
          %2: f32[1,4,3] = view(%0, layout=[12,1,4])
          %3: f32[1,2,3] = map(%1, expr=max($0, 0.0))
          %4: f32[1,6,3] = concat(%2, %3, axis=1)
          %5: f32[1,6,8] = conv(%4, f32[8,1,3]{...}, f32[8]{...}, windows=(k1,), groups=1, fill=0)
          %6: f32[1,3,3] = view(%0, layout=[12,4,1]+1)
          %7: f32[1,3,1] = view(%3, layout=[3,1,3])
          %8: f32[1,3,4] = concat(%6, %7, axis=2)
          return %5, %8
        """,
    )


def test_a_map_that_others_read_stays():
    keeps(
        hoist,
        """
        graph(%0: f32[1,3,5])
          %1: f32[1,3,5] = map(%0, expr=max($0, 0.0))
          %2: f32[1,5,3] = view(%1, layout=[15,1,5])
          %3: f32[1,5,8] = conv(%2, f32[8,1,3]{...}, f32[8]{...}, windows=(k1,), groups=1, fill=0)
          return %3, %1
        """,
    )


def test_a_transpose_that_is_free_to_read_stays():
    keeps(
        hoist,
        """
        graph(%0: f32[1,3,5])
          %1: f32[1,3,5] = map(%0, expr=max($0, 0.0))
          %2: f32[1,5,3] = view(%1, layout=[15,1,5])
          %3: f32[1,1,3] = reduce(%2, kind=add, axes=(1,))
          return %3
        """,
    )


def test_parts_that_are_written_in_place_stay():
    keeps(
        hoist,
        """
        graph(%0: f32[1,3,5])
          %1: f32[1,3,5] = map(%0, expr=max($0, 0.0))
          %2: f32[1,3,5] = map(%0, expr=neg($0))
          %3: f32[1,6,5] = concat(%1, %2, axis=1)
          %4: f32[1,5,6] = view(%3, layout=[30,1,5])
          return %4
        """,
    )


DEQUANTIZED = """
    graph(%0: i8[5,4])
      %1: f32[5,8] = matmul(%0, i8[4,8]{...}, i32[8]{...}, epilogue=mul(float32(int8(min($0, 3))), 0.5))
      %2: f32[8,5] = view(%1, layout=[1,8])
      return %2
    """


def test_a_layer_s_result_is_moved_before_it_is_widened():
    rewrites(
        hoist,
        DEQUANTIZED,
        """
        graph(%0: i8[5,4])
          %1: i8[5,8] = matmul(%0, i8[4,8]{...}, i32[8]{...}, epilogue=int8(min($0, 3)))
          %2: i8[8,5] = view(%1, layout=[1,8])
          %3: f32[8,5] = map(%2, expr=mul(float32($0), 0.5))
          return %3
        """,
    )


def test_a_large_core_transposes_floats_in_vectors():
    keeps(partial(hoist_transposes, goal=DESKTOP), DEQUANTIZED)


def test_an_epilogue_that_needs_the_wide_sum_stays():
    keeps(hoist, DEQUANTIZED.replace("mul(float32(int8(min($0, 3))), 0.5)", "float32(add(int32(int8($0)), $0))"))
