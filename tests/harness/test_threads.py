import pytest

import aot
from tests.command import BEEP, DIGITS_INT8, run

MAIN = """
#include <pthread.h>
#include <string.h>
#include "beep.h"
#include "digits.h"

static float image[DIGITS_INPUT_0_COUNT] = {1, 0.5f, 1}, audio[BEEP_INPUT_0_COUNT] = {1, -1};
static struct work {
    _Alignas(64) char digits[DIGITS_SCRATCH_SIZE];
    _Alignas(64) char beep[BEEP_SCRATCH_SIZE];
    _Alignas(64) char state[BEEP_STATE_SIZE];
    float results[DIGITS_OUTPUT_0_COUNT + 1];
    pthread_t thread;
} works[4];

static void *work(void *given) {
    struct work *own = given;
    beep_reset_in(own->state);
    for (int k = 0; k < 10; k++) {
        digits_run_in(own->digits, image, own->results + 1);
        beep_run_in(SHARE ? works->beep : own->beep, own->state, audio, own->results);
    }
    return 0;
}

int main(void) {
    for (int k = 0; k < 4; k++) pthread_create(&works[k].thread, 0, work, works + k);
    for (int k = 0; k < 4; k++) pthread_join(works[k].thread, 0);
    return !SHARE && memcmp(works[0].results, works[3].results, sizeof works->results) != 0;
}
"""


@pytest.mark.slow
def test_run_in_is_clean_under_thread_sanitizer_unless_scratch_is_shared(tmp_path):
    aot.compile(DIGITS_INT8, optimize="ram").write(tmp_path / "digits.c")
    aot.compile(BEEP, states={"next_state": "state"}).write(tmp_path / "beep.c")
    (tmp_path / "main.c").write_text(MAIN)
    gcc = ["gcc", "-O1", "-fsanitize=thread", "-pthread"]
    run(*gcc, "-c", "digits.c", "beep.c", cwd=tmp_path)
    for share, status in ((0, 0), (1, 66)):
        run(*gcc, f"-DSHARE={share}", "main.c", "digits.o", "beep.o", "-lm", cwd=tmp_path)
        assert ("data race" in run(tmp_path / "a.out", status=status).stderr) == bool(share)
