"""Running any module well on the hardware at hand: devices, precision, fast layers, tiling and compilation."""
