/* Helium's floating-point instructions. */
