vec4 widen_halves(uvec2 halves) { return vec4(unpackHalf2x16(halves.x), unpackHalf2x16(halves.y)); }

// It saturates.
uint narrow_to_halves(vec2 values) { return packHalf2x16(clamp(values, -65504, 65504)); }
