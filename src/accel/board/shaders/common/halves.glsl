vec4 widen_halves(uvec2 halves) { return vec4(unpackHalf2x16(halves.x), unpackHalf2x16(halves.y)); }

// It saturates. Some devices convert towards zero, so the bits are first rounded to the nearest, ties to even.
uint narrow_to_halves(vec2 values) {
  const uvec2 bits = floatBitsToUint(clamp(values, -65504, 65504));
  return packHalf2x16(uintBitsToFloat(bits + 0xfff + (bits >> 13 & 1) & ~0x1fffu));
}
