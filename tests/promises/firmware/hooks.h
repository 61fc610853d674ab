#include <stddef.h>

void dma_queue(void *context, void *to, const void *from, size_t size);
void dma_wait(void *context);
void after_step(int step, const void *output, size_t size);

#define DENSE_COPY_START(context, to, from, size) dma_queue(context, to, from, size)
#define DENSE_COPY_WAIT(context) dma_wait(context)
#define DENSE_STEP_HOOK(step, output, size) after_step(step, output, size)
