/* Calls the model once for cycles_plugin.c. A plugin sees addresses but not values, so a store to mark k is how it
   is told that the cycles since the last such store belong to k. */
#include "image.h"

enum { REST_OF_CALL = STEPS, START_UP };
volatile char measure_marks[STEPS + 2];

void measure_step(int step) { measure_marks[step] = 1; }

int main(void) {
    read_file("image.bin", image, sizeof image);
    RESET();
    measure_marks[START_UP] = 1;
    int status = RUN();
    measure_marks[REST_OF_CALL] = 1;
    return status;
}
