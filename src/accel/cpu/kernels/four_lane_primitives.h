#pragma once

// The primitives that follow from dot_codes where a vector is 16 bytes, sums are wide and both sides are signed. Their
// comments hold for every instruction set.

Ints dot_probabilities(Ints sum, Ints probabilities, Ints values) { return dot_codes(sum, probabilities, values); }

// Fills the vector's i-th 16 bytes from address_of(i).
template <typename Address>
[[gnu::always_inline]] inline Ints load_tables(const Address& address_of) {
  return load<Ints>(address_of(0));
}

// Joins the two halves of each lane, where sums are narrow.
Ints widen(Ints sum) { return sum; }
// As dot_codes, with signed inputs and weights from 0 to 63.
Ints dot_small(Ints sum, Ints weights, Ints inputs) { return dot_codes(sum, weights, inputs); }
// Adds sum x scale x multiplier. The sum fits 16 bits, as does the product of the other two, and the multiplier is not
// negative. Where sums are narrow, each is two such numbers.
void add_scaled(Ints& total, Ints sum, Ints scale, Ints multiplier) { total += sum * (scale * multiplier); }
// As dot_small, for any signed weights, with kByteOffset added to them. Its sums are never narrow.
constexpr int kByteOffset = 0;
Ints dot_bytes(Ints sum, Ints weights, Ints inputs) { return dot_codes(sum, weights, inputs); }
