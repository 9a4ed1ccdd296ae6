// The cosine and sine of an angle below 2^24 radians, within about 1e-7. A device's own may be off by 5e-4, and by
// anything beyond one turn.
vec2 cosine_and_sine(float angle) {
  // The angle is an integer of 24 bits times a power of two. Times 2^64 / (2 pi), that gives its turns in fixed point.
  int exponent;
  const uint mantissa = uint(frexp(angle, exponent) * 16777216.0);
  uint high, low, carried, dropped, carry;
  umulExtended(mantissa, 0x28be60db, high, low);
  umulExtended(mantissa, 0x9391054a, carried, dropped);
  low = uaddCarry(low, carried, carry);
  high += carry;
  const uint shift = uint(clamp(24 - exponent, 0, 63));
  const uint turn = shift >= 32 ? high >> shift - 32 : low >> shift | high << 1 << 31 - shift;

  // Within an eighth of a turn, Taylor's series ends soon.
  const uint quarter = turn + (1u << 29) >> 30;
  const float x = float(int(turn - (quarter << 30))) * 1.4629180792671596e-9;
  const float square = x * x;
  const float sine = x + x * square * (-1.0 / 6 + square * (1.0 / 120 + square * (-1.0 / 5040 + square / 362880)));
  const float cosine = 1 + square * (-0.5 + square * (1.0 / 24 + square * (-1.0 / 720 + square / 40320)));
  const vec2 within_half = quarter % 2 == 0 ? vec2(cosine, sine) : vec2(-sine, cosine);
  return quarter < 2 ? within_half : -within_half;
}
