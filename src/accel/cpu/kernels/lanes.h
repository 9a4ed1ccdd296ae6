#pragma once

// Arithmetic on one vector.

constexpr float kInfinity = __builtin_inff();
constexpr float kLog2OfE = 1.44269504F;
constexpr float kLogOf2 = 0.693147181F;
constexpr float kLargestHalf = 65504;

constexpr int least(int a, int b) { return a < b ? a : b; }
float* row_of(HostRows rows, int row) { return rows.data + static_cast<std::ptrdiff_t>(row) * rows.stride; }

Floats splat(float x) { return x - Floats{}; }
Ints splat_word(const void* four_bytes) { return load<std::int32_t>(four_bytes) + Ints{}; }
Floats to_floats(Ints x) { return __builtin_convertvector(x, Floats); }
Floats magnitude(Floats x) { return Floats(Ints(x) & INT32_MAX); }
Floats within_half_range(Floats x) { return smaller(larger(x, splat(-kLargestHalf)), splat(kLargestHalf)); }

// Lane i gets lane i ^ kDistance.
template <int kDistance, typename Vector>
Vector swap_lanes(Vector x) {
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>)->Vector {
    return __builtin_shufflevector(x, x, (kLane ^ kDistance)...);
  }
  (std::make_integer_sequence<int, kLanes>{});
}

// Each stage swaps the off-diagonal squares of side kSide.
template <int kSide = 1>
[[gnu::always_inline]] inline void transpose(Floats (&square)[kLanes]) {
  if constexpr (kSide < kLanes) {
    [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
#pragma GCC unroll 16
      for (int row = 0; row < kLanes; ++row) {
        if ((row & kSide) != 0) continue;
        const Floats upper = square[row];
        const Floats lower = square[row + kSide];
        square[row] = __builtin_shufflevector(upper, lower, ((kLane & kSide) != 0 ? kLanes + kLane - kSide : kLane)...);
        square[row + kSide] =
            __builtin_shufflevector(upper, lower, ((kLane & kSide) != 0 ? kLanes + kLane : kLane + kSide)...);
      }
    }
    (std::make_integer_sequence<int, kLanes>{});
    transpose<2 * kSide>(square);
  }
}

constexpr Ints kLaneNumbers = []<int... kLane>(std::integer_sequence<int, kLane...>) { return Ints{kLane...}; }
(std::make_integer_sequence<int, kLanes>{});

template <int kDistance = kLanes / 2, typename Vector>
auto sum_of_lanes(Vector x) {
  if constexpr (kDistance == 0) {
    return x[0];
  } else {
    return sum_of_lanes<kDistance / 2>(x + swap_lanes<kDistance>(x));
  }
}

template <int kDistance = kLanes / 2>
float largest_lane(Floats x) {
  if constexpr (kDistance == 0) {
    return x[0];
  } else {
    return largest_lane<kDistance / 2>(larger(x, swap_lanes<kDistance>(x)));
  }
}

// The highest power's coefficient comes first.
template <typename... Rest>
Floats polynomial(Floats x, float first, Rest... rest) {
  Floats sum = splat(first);
  ((sum = fused(sum, x, splat(rest))), ...);
  return sum;
}

// Within about one unit in the last place, and exactly 0 below -86, minus infinity included.
Floats exponential(Floats x) {
  const Floats bounded = smaller(larger(x, splat(-86)), splat(88));
  const Floats power = nearest(bounded * kLog2OfE);
  // ln 2 in two parts, the first of which multiplies exactly.
  const Floats rest = fused(power, splat(2.12194440e-4F), fused(power, splat(-0.693359375F), bounded));
  const Floats series = polynomial(rest, 1.F / 5040, 1.F / 720, 1.F / 120, 1.F / 24, 1.F / 6, 0.5F, 1.F, 1.F);
  return x < -86.F ? Floats{} : times_power_of_two(series, power);
}

template <Activation kActivation>
Floats activate(Floats x) {
  if constexpr (kActivation == Activation::gelu) {
    // The normal distribution's tail, by Abramowitz and Stegun 26.2.17: within 7.5e-8.
    const Floats size = magnitude(x);
    const Floats t = 1.F / fused(size, splat(0.2316419F), splat(1));
    const Floats series = polynomial(t, 0.5307027143F, -0.7265760135F, 0.7107068706F, -0.1422483683F, 0.1274147959F);
    return larger(x, Floats{}) - size * t * series * exponential(x * x * -0.5F);
  } else if constexpr (kActivation == Activation::gelu_tanh) {
    // (1 + tanh u) / 2 is the logistic function of 2u.
    return x / (1.F + exponential(x * fused(x * x, splat(-0.0713548163F), splat(-1.5957691216F))));
  } else if constexpr (kActivation == Activation::silu) {
    return x / (1.F + exponential(-x));
  } else if constexpr (kActivation == Activation::relu) {
    return larger(x, Floats{});
  } else if constexpr (kActivation == Activation::clamped_swiglu) {
    const Floats capped = smaller(x, splat(kSwigluLimit));
    return capped / (1.F + exponential(capped * -kSwigluAlpha));
  } else {
    return x;
  }
}

// What a gated layer makes of the part that its activation multiplies.
template <Activation kActivation>
Floats gated_part(Floats x) {
  if constexpr (kActivation != Activation::clamped_swiglu) return x;
  return smaller(larger(x, splat(-kSwigluLimit)), splat(kSwigluLimit)) + 1.F;
}
