/* A DMA engine that copies only when it is waited on. Until then the destination holds rubbish. */
#include <stddef.h>
#include <string.h>

static struct { void *to; const void *from; size_t size; } dma_queue[256];
static int dma_queued;

static void dma_start(void *to, const void *from, size_t size)
{
    if (size == 0 || size > MOST_BYTES || dma_queued == 256) __builtin_trap();
    memset(to, 0x7F, size);
    dma_queue[dma_queued].to = to;
    dma_queue[dma_queued].from = from;
    dma_queue[dma_queued++].size = size;
}

static void dma_wait(void)
{
    for (; dma_queued; dma_queued--)
        memcpy(dma_queue[dma_queued - 1].to, dma_queue[dma_queued - 1].from, dma_queue[dma_queued - 1].size);
}

#define MODEL_COPY_START(context, to, from, size) dma_start(to, from, size)
#ifdef FORGET_TO_WAIT
#define MODEL_COPY_WAIT(context) (dma_queued = 0, (void)dma_wait)
#else
#define MODEL_COPY_WAIT(context) dma_wait()
#endif
