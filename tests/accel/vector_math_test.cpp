#include "accel/vector_math.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "accel/exact.h"

namespace quire::accel::suite {
namespace {

constexpr std::array kLengths{1, 3, 4, 7, 8, 15, 16, 17, 63, 64, 65, 1000, 2500};
constexpr float kGuard = 12345;

// IEEE 754 binary16, for finite values.
float half_value(int bits) {
  const int exponent = (bits >> 10) & 31;
  const int fraction = bits & 1023;
  const double size = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
  return static_cast<float>((bits & 0x8000) != 0 ? -size : size);
}

class VectorMaths : public BackendTest {
 protected:
  const VectorMath& math_ = backend_->math();
  Random random_{41};
};

TEST_P(VectorMaths, ConvolveEachChannelWithItself) {
  for (const int channels : kLengths) {
    for (const bool one_input : {false, true}) {
      SCOPED_TRACE(channels);
      const std::array inputs{random_.vector(channels), random_.vector(channels)};
      const std::array weights{random_.vector(channels), random_.vector(channels)};
      const std::vector<float> bias = random_.vector(channels);
      const VectorMath::Depthwise::Tap taps[]{{inputs[0].data(), weights[0].data()},
                                              {inputs[1].data(), weights[1].data()}};
      std::vector<float> output(channels + 1, kGuard);
      math_.convolve(VectorMath::Depthwise{taps, 2, bias.data(), channels, Activation::relu, one_input}, output.data());
      for (int at = 0; at < channels; ++at) {
        const int source = one_input ? 0 : at;
        const double sum = double{bias[at]} + inputs[0][source] * weights[0][at] + inputs[1][source] * weights[1][at];
        ASSERT_NEAR(output[at], std::max(sum, 0.), 1e-5);
      }
      EXPECT_EQ(output.back(), kGuard);
    }
  }
}

TEST_P(VectorMaths, ReduceRowsOfAnyLength) {
  for (const int length : kLengths) {
    SCOPED_TRACE(length);
    // All negative, so that padding with zeros would show.
    const std::vector<float> left = random_.vector(length, -2);
    const std::vector<float> right = random_.vector(length);
    EXPECT_NEAR(math_.dot(left, right.data()), std::inner_product(left.begin(), left.end(), right.begin(), 0.),
                1e-6 * length);
    EXPECT_EQ(math_.maximum(left), std::ranges::max(left));
    double above = 0;
    for (const float value : left) above += value >= left[0] ? value : 0;
    EXPECT_NEAR(math_.sum_at_least(left, left[0]), above, 2e-6 * length);

    std::vector<float> maxima(divide_up(length, cpu::kMaximumRun));
    math_.run_maxima(left, maxima.data());
    for (int first = 0; first < length; first += cpu::kMaximumRun) {
      const auto run = std::span(left).subspan(first, std::min(cpu::kMaximumRun, length - first));
      EXPECT_EQ(maxima[first / cpu::kMaximumRun], std::ranges::max(run));
    }
  }
}

TEST_P(VectorMaths, AddAndNormaliseWithinTheRow) {
  for (const int length : kLengths) {
    const std::vector<float> values = random_.vector(length, 3);
    std::vector<float> output(length + 1, kGuard);
    math_.add(std::span(output).first(length), values.data(), 2);
    for (int at = 0; at < length; ++at) ASSERT_NEAR(output[at], kGuard + values[at] + 2., 2e-3);
    for (const Norm::Kind kind : {Norm::Kind::layer, Norm::Kind::rms}) {
      const Norm norm{kind, random_.vector(length), random_.vector(kind == Norm::Kind::layer ? length : 0)};
      math_.normalize(norm, values.data(), output.data());
      const std::vector<double> expected = exact_norm(norm, std::vector<double>(values.begin(), values.end()));
      for (int at = 0; at < length; ++at) ASSERT_NEAR(output[at], expected[at], 5e-6) << length;
    }
    EXPECT_EQ(output.back(), kGuard);
  }
}

TEST_P(VectorMaths, SumExponentials) {
  for (const int length : kLengths) {
    std::vector<float> values = random_.vector(length, 0, 30);
    if (length > 1) values[1] = -INFINITY;
    std::vector<float> terms(length + 1, kGuard);
    const float total = math_.exp_sum(values, 30, 0.5F, terms.data());
    double expected = 0;
    for (int at = 0; at < length; ++at) {
      const double term = std::exp(static_cast<double>((values[at] - 30) * 0.5F));
      ASSERT_NEAR(terms[at], term, 3e-7 * term);
      expected += term;
    }
    EXPECT_NEAR(total, expected, 1e-6 * expected);
    EXPECT_EQ(math_.exp_sum(values, 30, 0.5F, nullptr), total);
    EXPECT_EQ(terms.back(), kGuard);
  }
}

TEST_P(VectorMaths, ConvertEveryFiniteHalfBothWays) {
  std::vector<std::uint16_t> halves;
  std::vector<float> expected;
  for (int bits = 0; bits < 1 << 16; ++bits) {
    if ((bits & 0x7c00) == 0x7c00) continue;
    halves.push_back(bits);
    expected.push_back(half_value(bits));
  }
  std::vector<float> widened(halves.size());
  math_.widen_halves(halves.data(), widened);
  EXPECT_EQ(widened, expected);
  std::vector<std::uint16_t> narrowed(halves.size());
  math_.narrow_to_halves(expected, narrowed.data());
  EXPECT_EQ(narrowed, halves);
}

TEST_P(VectorMaths, RoundHalvesToEvenAndSaturate) {
  std::vector<float> values{1e9F, -1e9F, 65520, 1e-10F};
  std::vector<std::uint16_t> expected{0x7bff, 0xfbff, 0x7bff, 0};
  for (int bits = 0; bits < 0x7bff; bits += 7) {
    const float tie = (half_value(bits) + half_value(bits + 1)) / 2;
    values.insert(values.end(), {std::nextafter(tie, 0.F), tie, std::nextafter(tie, INFINITY)});
    for (const int nearest : {bits, bits + bits % 2, bits + 1}) expected.push_back(nearest);
  }
  std::vector<std::uint16_t> narrowed(values.size());
  math_.narrow_to_halves(values, narrowed.data());
  EXPECT_EQ(narrowed, expected);
}

TEST_P(VectorMaths, WidenBfloats) {
  const std::array<std::uint16_t, 3> bfloats{0x3f80, 0xc049, 0};
  std::vector<float> widened(3);
  math_.widen_bfloats(bfloats.data(), widened);
  EXPECT_EQ(widened, (std::vector<float>{1, -3.140625F, 0}));
}

INSTANTIATE_TEST_SUITE_P(On, VectorMaths, ::testing::ValuesIn(float_targets()), target_name);

}  // namespace
}  // namespace quire::accel::suite
