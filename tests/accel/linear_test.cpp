#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "accel/exact.h"

namespace quire::accel::suite {
namespace {

struct Shape {
  int columns;  // of an input row
  std::vector<int> parts;
  std::optional<Norm::Kind> norm;
  Activation activation = Activation::none;
  bool gated = false;
  bool residual = false;
  int window = 1;
  int step = 1;
};

// A layer with its input. Its weights are exact in fp16, so that fp16 must be as close as fp32.
class Layer {
 public:
  Layer(const Shape& shape, int rows)
      : input_(random_.table((rows - 1) * shape.step + shape.window, shape.columns, 2)),
        spec_(make_spec(shape)),
        before_(random_.table(rows, spec_.outputs())) {}

  // Computes the rows `chunk` at a time.
  Table run(Backend& backend, int chunk = 1 << 20, bool refined = false) const {
    const auto linear = backend.pack(spec_);
    const auto input = upload(backend, input_);
    const auto output = upload(backend, before_);
    for (int first = 0; first < before_.rows; first += chunk) {
      const int count = std::min(chunk, before_.rows - first);
      const Rows from{input.get(), first * spec_.step, (count - 1) * spec_.step + spec_.window};
      const Rows to{output.get(), first, count};
      if (refined) {
        backend.refined_linear(*linear, from, to);
      } else {
        backend.linear(*linear, from, to);
      }
    }
    return download(backend, *output);
  }

  // `rounding` is the error allowed in a sum, as a share of its typical size.
  ::testing::AssertionResult is_exact(const Table& actual, double rounding) const {
    for (int row = 0; row < actual.rows; ++row) {
      const std::vector<Sum> sums = sums_of(row);
      for (int column = 0; column < actual.columns; ++column) {
        double value = exact_activation(spec_.activation, sums[column].value);
        double allowed = 1.2 * rounding * sums[column].size;
        if (spec_.gated) {
          const Sum& gated = sums[actual.columns + column];
          allowed = allowed * std::abs(gated.value) + (std::abs(value) + allowed) * rounding * gated.size;
          value *= gated.value;
        }
        if (spec_.residual) value += before_[row][column];
        if (!(std::abs(actual[row][column] - value) <= allowed + 1e-6 * (1 + std::abs(value)))) {
          return ::testing::AssertionFailure() << "row " << row << ", column " << column << " is "
                                               << actual[row][column] << " and not " << value << " +- " << allowed;
        }
      }
    }
    return ::testing::AssertionSuccess();
  }

 private:
  struct Sum {
    double value;
    double size;
  };

  LinearSpec make_spec(const Shape& shape) {
    LinearSpec spec{{}, {}, shape.activation, shape.gated, shape.residual, shape.window, shape.step};
    if (shape.norm) {
      spec.norm = Norm{*shape.norm, random_.vector(shape.columns, 1, 0.5F)};
      if (*shape.norm == Norm::Kind::layer) spec.norm->bias = random_.vector(shape.columns);
      for (float& value : input_.values) value += 1;
    }
    for (const int outputs : shape.parts) {
      Table weights = random_.table(outputs, shape.columns * shape.window, 1024);
      for (float& weight : weights.values) weight = std::round(weight) / 4096;
      weights_.push_back(weights);
      // As in Whisper's K, the second part has no bias.
      spec.parts.push_back({matrix_of(weights), random_.vector(spec.parts.size() == 1 ? 0 : outputs)});
    }
    return spec;
  }

  std::vector<Sum> sums_of(int row) const {
    std::vector<double> joined(input_[row * spec_.step], input_[row * spec_.step + spec_.window]);
    if (spec_.norm) joined = exact_norm(*spec_.norm, joined);
    const int depth = spec_.inputs();
    const double* inputs = joined.data();
    const double energy = std::inner_product(inputs, inputs + depth, inputs, 0.);
    std::vector<Sum> sums;
    for (std::size_t part = 0; part < weights_.size(); ++part) {
      const std::vector<float>& bias = spec_.parts[part].bias;
      for (int output = 0; output < weights_[part].rows; ++output) {
        const float* weights = weights_[part][output];
        double sum = bias.empty() ? 0 : bias[output];
        double weight_energy = 0;
        for (int at = 0; at < depth; ++at) {
          sum += inputs[at] * weights[at];
          weight_energy += weights[at] * weights[at];
        }
        sums.push_back({sum, std::sqrt(energy * weight_energy / depth)});
      }
    }
    return sums;
  }

  Random random_{7};
  std::vector<Table> weights_;
  Table input_;
  LinearSpec spec_;
  Table before_;
};

class Linears : public BackendTest {
 protected:
  // Two roundings to 8 bits leave a deviation of about 1% of a sum's typical size.
  static double rounding() { return is_int8() ? 0.06 : 5e-6; }

  void check(const Shape& shape, int rows) {
    const Layer layer(shape, rows);
    EXPECT_TRUE(layer.is_exact(layer.run(*backend_), rounding()))
        << rows << " rows of " << shape.columns << " to " << ::testing::PrintToString(shape.parts);
  }
};

const Shape kGatedShape{100, {75, 75}, Norm::Kind::rms, Activation::silu, /*gated=*/true, /*residual=*/true};
const Shape kQkvShape{96, {48, 21, 21}, Norm::Kind::layer};
const Shape kConvolutionShape{20, {33}, {}, Activation::gelu, false, /*residual=*/true, /*window=*/3, /*step=*/2};

TEST_P(Linears, MultiplyAtOddSizes) {
  for (const int columns : {1, 3, 63, 64, 65, 200}) {
    for (const int outputs : {1, 15, 32, 33, 97}) check({columns, {outputs}}, columns % 2 == 0 ? 1 : 9);
  }
  check({3072, {20}}, 2);
}

TEST_P(Linears, MultiplyAnyNumberOfRows) {
  for (const int rows : {1, 2, 3, 4, 5, 6, 7, 8, 13, 31, 32, 33, 71, 72, 73, 200}) check({24, {37}}, rows);
}

TEST_P(Linears, RefineAnyShapeToTheSameBitsInAnyChunks) {
  for (const Shape& shape : {kGatedShape, kQkvShape, kConvolutionShape}) {
    const Layer layer(shape, 50);
    const Table whole = layer.run(*backend_, 50, /*refined=*/true);
    EXPECT_TRUE(layer.is_exact(whole, rounding()));
    EXPECT_TRUE(same_bits(layer.run(*with_threads(3), 17, /*refined=*/true), whole));
  }
}

// Rounded weights still make a linear map, and rounded inputs do not: with 8 bits this would be off by about 0.1.
TEST_P(Linears, RefinedAreAdditive) {
  Random random(3);
  const auto linear = backend_->pack({.parts = {{matrix_of(random.table(70, 200)), {}}}});
  Table inputs = random.table(3, 200);
  for (int at = 0; at < inputs.columns; ++at) inputs[2][at] = inputs[0][at] + inputs[1][at];
  const auto input = upload(*backend_, inputs);
  const auto output = backend_->allocate(3, 70);
  backend_->refined_linear(*linear, all_rows(*input), all_rows(*output));
  const Table found = download(*backend_, *output);
  for (int at = 0; at < found.columns; ++at) EXPECT_NEAR(found[2][at], found[0][at] + found[1][at], 2e-3);
}

TEST_P(Linears, NormaliseFirst) {
  for (const Norm::Kind kind : {Norm::Kind::layer, Norm::Kind::rms}) {
    for (const int columns : {5, 64, 131, 600}) check({columns, {19}, kind}, 3);
  }
}

TEST_P(Linears, Activate) {
  using enum Activation;
  for (const Activation activation : {gelu, gelu_tanh, silu, relu}) {
    for (const int rows : {1, 10}) check({200, {50}, {}, activation}, rows);
  }
}

TEST_P(Linears, ActivateFarFromZero) {
  const std::vector<float> bias{-1e4F, -200, -88, -30, -9, -1e-6F, 0, 1e-6F, 9, 30, 88, 200, 1e4F};
  const int outputs = static_cast<int>(bias.size());
  using enum Activation;
  for (const Activation activation : {gelu, gelu_tanh, silu, relu}) {
    const auto linear = backend_->pack({.parts = {{matrix_of(Table(outputs, 4)), bias}}, .activation = activation});
    const auto input = backend_->allocate(1, 4);
    const auto output = backend_->allocate(1, outputs);
    backend_->linear(*linear, all_rows(*input), all_rows(*output));
    Exact expected(1, outputs);
    for (int at = 0; at < outputs; ++at) expected[0][at] = exact_activation(activation, bias[at]);
    EXPECT_LT(largest_error(download(*backend_, *output), expected), 2e-6);
  }
}

TEST_P(Linears, GateOnePartWithAnother) {
  for (const int rows : {1, 11}) {
    check(kGatedShape, rows);
    for (const int outputs : {1, 16, 64}) check({32, {outputs, outputs}, {}, Activation::gelu_tanh, true}, rows);
  }
}

TEST_P(Linears, PutPartsSideBySide) {
  for (const int rows : {1, 11}) {
    check(kQkvShape, rows);
    check({16, {3, 2, 64}, {}, Activation::none, false, /*residual=*/true}, rows);
  }
}

TEST_P(Linears, Convolve) {
  for (const int rows : {1, 80}) {
    check(kConvolutionShape, rows);
    check({.columns = 33, .parts = {8}, .window = 3}, rows);
  }
}

TEST_P(Linears, LeaveOtherRowsAlone) {
  Random random(1);
  const auto linear = backend_->pack({.parts = {{matrix_of(random.table(40, 8))}}});
  const auto input = upload(*backend_, random.table(50, 8));
  const Table before = random.table(60, 40);
  for (const int count : {0, 1, 5, 41}) {
    const auto output = upload(*backend_, before);
    backend_->linear(*linear, {input.get(), 2, count}, {output.get(), 3, count});
    const Table after = download(*backend_, *output);
    EXPECT_TRUE(same_bits(slice(after, 0, 3), slice(before, 0, 3)));
    EXPECT_TRUE(same_bits(slice(after, 3 + count, 57 - count), slice(before, 3 + count, 57 - count)));
    if (count > 0) {
      EXPECT_FALSE(same_bits(slice(after, 2 + count, 1), slice(before, 2 + count, 1)));
    }
  }
}

TEST_P(Linears, FollowEachOtherWithoutARead) {
  Random random(2);
  const auto up = backend_->pack({Norm{Norm::Kind::rms, random.vector(20)}, {{matrix_of(random.table(45, 20))}}});
  const auto down = backend_->pack({.parts = {{matrix_of(random.table(20, 45))}}, .residual = true});
  const Table start = random.table(9, 20);
  const auto run = [&](bool reading) {
    const auto state = upload(*backend_, start);
    const auto hidden = backend_->allocate(9, 45);
    for (int layer = 0; layer < 4; ++layer) {
      backend_->linear(*up, all_rows(*state), all_rows(*hidden));
      if (reading) backend_->read(all_rows(*hidden));
      backend_->linear(*down, all_rows(*hidden), all_rows(*state));
      if (reading) backend_->read(all_rows(*state));
      if (layer == 1) backend_->write({state.get(), 4, 1})[0][7] += 1;
    }
    return download(*backend_, *state);
  };
  EXPECT_TRUE(same_bits(run(false), run(true)));
}

TEST_P(Linears, GiveTheSameBitsAloneInChunksAndOnAnyThreads) {
  for (const Shape& shape : {kGatedShape, kQkvShape, kConvolutionShape}) {
    const Layer layer(shape, 115);
    const Table whole = layer.run(*backend_);
    for (const int chunk : {1, 2, 7, 40}) EXPECT_TRUE(same_bits(layer.run(*backend_, chunk), whole)) << chunk;
    for (const int threads : {1, 3}) {
      Backend* other = with_threads(threads);
      for (const int chunk : {5, 115}) EXPECT_TRUE(same_bits(layer.run(*other, chunk), whole)) << threads;
    }
  }
}

TEST_P(Linears, AgreeWithThePortableKernels) {
  for (const Shape& shape : {kGatedShape, kQkvShape, kConvolutionShape}) {
    const Layer layer(shape, 14);
    // In int8 each instruction set chooses its own scales, so the two are rounded apart.
    const Table portable = layer.run(*portable_twin());
    EXPECT_LT(largest_error(layer.run(*backend_), portable),
              is_int8() ? 0.03 * std::ranges::max(portable.values) : 2e-5);
  }
}

TEST_P(Linears, RoundWeightsNoFurtherThanTheirPrecision) {
  const Table weights = Random(3).table(50, 1);
  const auto linear = backend_->pack({.parts = {{matrix_of(weights)}}});
  Table one(1, 1);
  one[0][0] = 1;
  const auto input = upload(*backend_, one);
  const auto output = backend_->allocate(1, 50);
  backend_->linear(*linear, all_rows(*input), all_rows(*output));
  Table expected(1, 50);
  expected.values = weights.values;
  const bool exact = backend_->precision() == execution::Precision::fp32;
  EXPECT_LE(largest_error(download(*backend_, *output), expected), exact ? 0 : is_int8() ? 1. / 48 : 1. / 4096);
}

// Weights and inputs that point the same way, or opposite ways, give the largest sums that a kernel must hold.
TEST_P(Linears, DoNotOverflow) {
  Random random(5);
  for (const int depth : {64, 128, 768}) {
    Table rows = random.table(120, depth);
    // After the rotation, a lone channel is of one size everywhere.
    for (int row = 0; row < 64; ++row) rows[row][row] = row % 2 == 0 ? 1e3F : -1e3F;
    for (int row = 110; row < 120; ++row) std::transform(rows[row - 50], rows[row - 49], rows[row], std::negate());
    const auto linear = backend_->pack({.parts = {{matrix_of(rows)}}});
    const auto input = upload(*backend_, rows);
    const auto output = backend_->allocate(rows.rows, rows.rows);
    backend_->linear(*linear, all_rows(*input), all_rows(*output));
    const Table products = download(*backend_, *output);
    const auto dot = [&](int left, int right) {
      return std::inner_product(rows[left], rows[left + 1], rows[right], 0.);
    };
    for (int row = 0; row < rows.rows; ++row) {
      for (const int other : {row, (row + 50) % rows.rows}) {
        EXPECT_NEAR(products[row][other], dot(row, other), 0.025 * std::sqrt(dot(row, row) * dot(other, other)));
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(On, Linears, ::testing::ValuesIn(all_targets()), target_name);

TEST(AmxLinears, GiveTheBitsOfAvx512) {
  if (supported_isas().back() != Isa::amx) GTEST_SKIP() << "this processor has no AMX";
  Backend& tiles = backend_of({"amx_int8", {.isa = Isa::amx}}, 2);
  Backend& vectors = backend_of({"avx512_int8", {.isa = Isa::avx512}}, 2);
  for (const Shape& shape : {kGatedShape, kQkvShape, kConvolutionShape, Shape{3072, {70}, {}, Activation::relu}}) {
    for (const int rows : {3, 4, 5, 6, 7, 16, 17, 31, 32, 33, 63, 65, 71, 72, 190, 193}) {
      const Layer layer(shape, rows);
      EXPECT_TRUE(same_bits(layer.run(tiles), layer.run(vectors))) << rows << " rows of " << shape.columns;
    }
  }
}

class LargeLinears : public BackendTest {};

// Devices may bind as little as 128 MiB at once, and this weight takes 132 MiB in fp16.
TEST_P(LargeLinears, ReachEveryOutput) {
  constexpr int kInputs = 1024;
  constexpr int kOutputs = 67'601;
  const auto weight_of = [](int output) { return static_cast<float>(output % 2039 + 1); };
  const auto read = [&](int first, int count, float* out) {
    std::memset(out, 0, sizeof(float) * count * kInputs);
    for (int row = 0; row < count; ++row) out[row * kInputs + (first + row) % kInputs] = weight_of(first + row);
  };
  const auto linear = backend_->pack({.parts = {{{kOutputs, kInputs, read}}}});
  const Table rows = Random(4).table(1, kInputs);
  const auto input = upload(*backend_, rows);
  const auto output = backend_->allocate(1, kOutputs);
  backend_->linear(*linear, all_rows(*input), all_rows(*output));
  Table expected(1, kOutputs);
  for (int at = 0; at < kOutputs; ++at) expected[0][at] = rows[0][at % kInputs] * weight_of(at);
  EXPECT_EQ(largest_error(download(*backend_, *output), expected), 0);
}

INSTANTIATE_TEST_SUITE_P(On, LargeLinears, ::testing::ValuesIn(half_targets()), target_name);

}  // namespace
}  // namespace quire::accel::suite
