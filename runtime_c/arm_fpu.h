/* The scalar floating-point unit of Cortex-M. */
