#pragma once

// Routines over one row of any length.

#include "accel/cpu/kernels/lanes.h"

// `width` lanes of a row, from `start`.
struct Piece {
  int start;
  int width;

  Floats read(const float* row, float padding = 0) const {
    if (width == kLanes) return load<Floats>(row + start);
    Floats x = splat(padding);
    __builtin_memcpy(&x, row + start, width * sizeof(float));
    return x;
  }
  void write(float* row, Floats x) const { __builtin_memcpy(row + start, &x, width * sizeof(float)); }
};

template <typename Body>
[[gnu::always_inline, gnu::flatten]] inline void for_each_piece(int count, const Body& body) {
  int start = 0;
  for (; start + kLanes <= count; start += kLanes) body(Piece{start, kLanes});
  if (start < count) body(Piece{start, count - start});
}

[[gnu::flatten]] float dot(const float* left, const float* right, int count) {
  Floats sum{};
  for_each_piece(count, [&](Piece piece) { sum = fused(piece.read(left), piece.read(right), sum); });
  return sum_of_lanes(sum);
}

[[gnu::flatten]] void normalize(const NormView& norm, const float* input, float* output, int count) {
  float mean = 0;
  if (norm.centred) {
    Floats sum{};
    for_each_piece(count, [&](Piece piece) { sum += piece.read(input); });
    mean = sum_of_lanes(sum) / static_cast<float>(count);
  }
  Floats squares{};
  for_each_piece(count, [&](Piece piece) {
    const Floats deviation = piece.read(input, mean) - mean;
    squares = fused(deviation, deviation, squares);
  });
  const float factor = 1 / __builtin_sqrtf(sum_of_lanes(squares) / static_cast<float>(count) + norm.epsilon);
  const float* gain = norm.gain;
  const float* bias = norm.bias;
  for_each_piece(count, [&](Piece piece) {
    const Floats shift = bias != nullptr ? piece.read(bias) : Floats{};
    piece.write(output, fused((piece.read(input) - mean) * factor, piece.read(gain), shift));
  });
}

[[gnu::flatten]] void add(float* values, const float* addends, float constant, int count) {
  for_each_piece(count, [&](Piece piece) { piece.write(values, piece.read(values) + piece.read(addends) + constant); });
}

[[gnu::flatten]] void subtract(float* values, const float* subtrahends, int count) {
  for_each_piece(count, [&](Piece piece) { piece.write(values, piece.read(values) - piece.read(subtrahends)); });
}

[[gnu::flatten]] void scale_row(float* values, float factor, int count) {
  for_each_piece(count, [&](Piece piece) { piece.write(values, piece.read(values) * factor); });
}

[[gnu::flatten]] void add_scaled_row(float* values, const float* addends, float factor, int count) {
  for_each_piece(
      count, [&](Piece piece) { piece.write(values, fused(piece.read(addends), splat(factor), piece.read(values))); });
}

[[gnu::flatten]] void multiply_each(float* values, const float* factors, int count) {
  for_each_piece(count, [&](Piece piece) { piece.write(values, piece.read(values) * piece.read(factors)); });
}

[[gnu::flatten]] void gate_by_sigmoid(float* values, const float* gates, int count) {
  for_each_piece(
      count, [&](Piece piece) { piece.write(values, piece.read(values) / (1.F + exponential(-piece.read(gates)))); });
}

// cap x tanh(value / cap)
[[gnu::flatten]] void soft_cap(float* values, float cap, int count) {
  for_each_piece(count, [&](Piece piece) {
    piece.write(values, cap - 2 * cap / (1.F + exponential(piece.read(values) * (2 / cap))));
  });
}

[[gnu::flatten]] void gelu_row(float* values, int count) {
  for_each_piece(count, [&](Piece piece) { piece.write(values, activate<Activation::gelu>(piece.read(values))); });
}

[[gnu::flatten]] float maximum(const float* values, int count) {
  Floats most = splat(-kInfinity);
  for_each_piece(count, [&](Piece piece) { most = larger(piece.read(values, -kInfinity), most); });
  return largest_lane(most);
}

[[gnu::flatten]] void run_maxima(const float* values, float* maxima, int count) {
  int start = 0;
  for (; start + kMaximumRun <= count; start += kMaximumRun) *maxima++ = maximum(values + start, kMaximumRun);
  if (start < count) *maxima = maximum(values + start, count - start);
}

[[gnu::flatten]] float exp_sum(const float* values, float shift, float factor, float* terms, int count) {
  // Partial sums keep a vocabulary's many small terms from being rounded away against its largest.
  constexpr int kPartial = 64 * kLanes;
  double total = 0;
  for (int first = 0; first < count; first += kPartial) {
    Floats sum{};
    for_each_piece(least(kPartial, count - first), [&](Piece piece) {
      const Floats term = exponential((piece.read(values + first, -kInfinity) - shift) * factor);
      if (terms != nullptr) piece.write(terms + first, term);
      sum += term;
    });
    total += sum_of_lanes(sum);
  }
  return static_cast<float>(total);
}

[[gnu::flatten]] float sum_at_least(const float* values, float floor, int count) {
  Floats sum{};
  for_each_piece(count, [&](Piece piece) {
    const Floats x = piece.read(values);
    sum += x >= floor ? x : Floats{};
  });
  return sum_of_lanes(sum);
}

[[gnu::flatten]] void widen_halves(const std::uint16_t* halves, float* output, int count) {
  for_each_piece(count, [&](Piece piece) {
    std::uint16_t some[kLanes] = {};
    __builtin_memcpy(some, halves + piece.start, piece.width * sizeof *some);
    piece.write(output, load_halves(some));
  });
}

void widen_bfloats(const std::uint16_t* bfloats, float* output, int count) {
  for (int index = 0; index < count; ++index) store(output + index, std::uint32_t{bfloats[index]} << 16);
}

[[gnu::flatten]] void narrow_to_halves(const float* values, std::uint16_t* halves, int count) {
  for_each_piece(count, [&](Piece piece) {
    std::uint16_t some[kLanes];
    store_halves(some, within_half_range(piece.read(values)));
    __builtin_memcpy(halves + piece.start, some, piece.width * sizeof *some);
  });
}
