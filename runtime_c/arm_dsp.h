/* The DSP extension of Cortex-M. */
