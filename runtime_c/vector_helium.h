/* Helium's integer instructions. */
