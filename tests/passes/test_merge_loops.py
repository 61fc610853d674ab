from functools import partial

from aot.passes.merge_loops import merge_loops
from tests.passes.graphs import DESKTOP, keeps, rewrites


def test_two_narrow_cells_are_one():
    rewrites(
        partial(merge_loops, goal=DESKTOP),
        """
        graph(%0: f32[1,2], %1: f32[3,1,2], %2: f32[3,1,2])
          %3: f32[1,2], %4: f32[3,1,2] = loop(bool[]{True}, %0, %1, trips=3, carried=1, scanned=1, must_stop=False)
            graph(%5: f32[1,2], %6: f32[1,2])
              %7: f32[1,4] = matmul(%5, f32[2,4]{...}, f32[4]{-0.8 2.3 5.2 3.5})
              %8: f32[1,2] = view(%7, layout=[4,1])
              %9: f32[1,2] = view(%7, layout=[4,1]+2)
              %10: f32[1,2] = map(%8, %9, %6, expr=mul(tanh(add($0, $2)), $1))
              return bool[]{True}, %10, %10
          %11: f32[1,2], %12: f32[3,1,2] = loop(bool[]{True}, %0, %2, trips=3, carried=1, scanned=1, must_stop=False)
            graph(%13: f32[1,2], %14: f32[1,2])
              %15: f32[1,4] = matmul(%13, f32[2,4]{...}, f32[4]{2.1 1.5 1.0 -0.3})
              %16: f32[1,2] = view(%15, layout=[4,1])
              %17: f32[1,2] = view(%15, layout=[4,1]+2)
              %18: f32[1,2] = map(%16, %17, %14, expr=mul(tanh(add($0, $2)), $1))
              return bool[]{True}, %18, %18
          return %4, %12
        """,
        """
        graph(%0: f32[1,2], %1: f32[3,1,2], %2: f32[3,1,2])
          %3: f32[1,1,1,2] = view(%0, layout=[2,2,2,1])
          %4: f32[1,1,1,2] = view(%0, layout=[2,2,2,1])
          %5: f32[1,1,2,2] = concat(%3, %4, axis=2)
          %6: f32[1,4] = view(%5, layout=[4,1])
          %7: f32[3,1,1,1,2] = view(%1, layout=[2,2,2,2,1])
          %8: f32[3,1,1,1,2] = view(%2, layout=[2,2,2,2,1])
          %9: f32[3,1,1,2,2] = concat(%7, %8, axis=3)
          %10: f32[3,1,4] = view(%9, layout=[4,4,1])
          %11: f32[1,4], %12: f32[3,1,4] = loop(bool[]{True}, %6, %10, trips=3, carried=1, scanned=1, must_stop=False)
            graph(%13: f32[1,4], %14: f32[1,4])
              %15: f32[1,8] = matmul(%13, f32[4,8]{...}, f32[8]{...})
              %16: f32[1,4] = view(%15, layout=[8,1])
              %17: f32[1,4] = view(%15, layout=[8,1]+4)
              %18: f32[1,4] = map(%16, %17, %14, expr=mul(tanh(add($0, $2)), $1))
              return bool[]{True}, %18, %18
          %19: f32[3,1,2] = view(%12, layout=[4,4,1])
          %20: f32[3,1,2] = view(%12, layout=[4,4,1]+2)
          return %19, %20
        """,
    )


def test_a_loop_that_reads_the_other_stays():
    keeps(
        partial(merge_loops, goal=DESKTOP),
        """
        graph(%0: f32[1,2], %1: f32[3,1,2])
          %2: f32[1,2], %3: f32[3,1,2] = loop(bool[]{True}, %0, %1, trips=3, carried=1, scanned=1, must_stop=False)
            graph(%4: f32[1,2], %5: f32[1,2])
              %6: f32[1,4] = matmul(%4, f32[2,4]{...}, f32[4]{2.0 -5.8 0.1 -1.1})
              %7: f32[1,2] = view(%6, layout=[4,1])
              %8: f32[1,2] = view(%6, layout=[4,1]+2)
              %9: f32[1,2] = map(%7, %8, %5, expr=mul(tanh(add($0, $2)), $1))
              return bool[]{True}, %9, %9
          %10: f32[1,2], %11: f32[3,1,2] = loop(bool[]{True}, %0, %3, trips=3, carried=1, scanned=1, must_stop=False)
            graph(%12: f32[1,2], %13: f32[1,2])
              %14: f32[1,4] = matmul(%12, f32[2,4]{...}, f32[4]{-0.9 -1.7 2.7 1.0})
              %15: f32[1,2] = view(%14, layout=[4,1])
              %16: f32[1,2] = view(%14, layout=[4,1]+2)
              %17: f32[1,2] = map(%15, %16, %13, expr=mul(tanh(add($0, $2)), $1))
              return bool[]{True}, %17, %17
          return %11
        """,
    )


def test_other_cells_stay():
    keeps(
        partial(merge_loops, goal=DESKTOP),
        """
        graph(%0: f32[1,2], %1: f32[3,1,2])
          %2: f32[1,2], %3: f32[3,1,2] = loop(bool[]{True}, %0, %1, trips=3, carried=1, scanned=1, must_stop=False)
            graph(%4: f32[1,2], %5: f32[1,2])
              %6: f32[1,4] = matmul(%4, f32[2,4]{...}, f32[4]{2.5 1.9 -1.1 -1.6})
              %7: f32[1,2] = view(%6, layout=[4,1])
              %8: f32[1,2] = view(%6, layout=[4,1]+2)
              %9: f32[1,2] = map(%7, %8, %5, expr=mul(tanh(add($0, $2)), $1))
              return bool[]{True}, %9, %9
          %10: f32[1,2], %11: f32[3,1,2] = loop(bool[]{True}, %0, %1, trips=3, carried=1, scanned=1, must_stop=False)
            graph(%12: f32[1,2], %13: f32[1,2])
              %14: f32[1,4] = matmul(%12, f32[2,4]{...}, f32[4]{0.8 -2.7 3.6 -1.0})
              %15: f32[1,2] = view(%14, layout=[4,1])
              %16: f32[1,2] = view(%14, layout=[4,1]+2)
              %17: f32[1,2] = map(%15, %16, %13, expr=mul(erf(add($0, $2)), $1))
              return bool[]{True}, %17, %17
          return %3, %11
        """,
    )


def test_cells_that_fill_a_vector_stay():
    keeps(
        partial(merge_loops, goal=DESKTOP),
        """
        graph(%0: f32[1,16], %1: f32[3,1,16])
          %2: f32[1,16], %3: f32[3,1,16] = loop(bool[]{True}, %0, %1, trips=3, carried=1, scanned=1, must_stop=False)
            graph(%4: f32[1,16], %5: f32[1,16])
              %6: f32[1,32] = matmul(%4, f32[16,32]{...}, f32[32]{...})
              %7: f32[1,16] = view(%6, layout=[32,1])
              %8: f32[1,16] = view(%6, layout=[32,1]+16)
              %9: f32[1,16] = map(%7, %8, %5, expr=mul(tanh(add($0, $2)), $1))
              return bool[]{True}, %9, %9
          %10: f32[1,16], %11: f32[3,1,16] = loop(bool[]{True}, %0, %1, trips=3, carried=1, scanned=1, must_stop=False)
            graph(%12: f32[1,16], %13: f32[1,16])
              %14: f32[1,32] = matmul(%12, f32[16,32]{...}, f32[32]{...})
              %15: f32[1,16] = view(%14, layout=[32,1])
              %16: f32[1,16] = view(%14, layout=[32,1]+16)
              %17: f32[1,16] = map(%15, %16, %13, expr=mul(tanh(add($0, $2)), $1))
              return bool[]{True}, %17, %17
          return %3, %11
        """,
    )
