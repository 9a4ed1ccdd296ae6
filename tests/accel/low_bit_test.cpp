#include <algorithm>
#include <cmath>

#include "accel/grids.h"

// Weights of fewer than 8 bits: int4, and those that come on a grid.
namespace quire::accel::suite {
namespace {

// Computes the rows `chunk` at a time.
Table multiply_rows(Backend& backend, const Linear& linear, const Table& rows, int outputs, int chunk = 1 << 20) {
  const auto input = upload(backend, rows);
  const auto output = backend.allocate(rows.rows, outputs);
  for (int first = 0; first < rows.rows; first += chunk) {
    const int count = std::min(chunk, rows.rows - first);
    backend.linear(linear, {input.get(), first, count}, {output.get(), first, count});
  }
  return download(backend, *output);
}

Table values_of(const LinearSpec& spec) {
  Table weights(spec.gated ? 2 * spec.outputs() : spec.outputs(), spec.inputs());
  int row = 0;
  for (const Projection& part : spec.parts) {
    part.weight.read(0, part.weight.rows, weights[row]);
    row += part.weight.rows;
  }
  return weights;
}

double inner(const float* left, const float* right, int count) {
  double sum = 0;
  for (int at = 0; at < count; ++at) sum += static_cast<double>(left[at]) * right[at];
  return sum;
}

// The largest error as a share of the two vectors' lengths, and the root mean square as a share of the typical sum.
struct ProductErrors {
  ProductErrors(const Table& products, const Table& rows, const Table& weights) {
    for (int row = 0; row < rows.rows; ++row) {
      for (int column = 0; column < weights.rows; ++column) {
        const int depth = rows.columns;
        const double lengths =
            std::sqrt(inner(rows[row], rows[row], depth) * inner(weights[column], weights[column], depth));
        const double error =
            (products[row][column] - inner(rows[row], weights[column], depth)) / std::max(lengths, 1e-30);
        largest = std::isnan(error) ? INFINITY : std::max(largest, std::abs(error));
        typical += error * error * depth / (rows.rows * weights.rows);
      }
    }
    typical = std::sqrt(typical);
  }

  double largest = 0;
  double typical = 0;
};

class LowBit : public BackendTest {
 protected:
  void expect_the_same_bits_in_any_batch(const LinearSpec& spec) {
    const Table rows = Random(11).table(103, spec.inputs());
    const auto linear = backend_->pack(spec);
    const Table whole = multiply_rows(*backend_, *linear, rows, spec.outputs());
    for (const int chunk : {1, 2, 3, 5, 8, 9, 40}) {
      EXPECT_TRUE(same_bits(multiply_rows(*backend_, *linear, rows, spec.outputs(), chunk), whole)) << chunk;
    }
    Backend& three = *with_threads(3);
    EXPECT_TRUE(same_bits(multiply_rows(three, *three.pack(spec), rows, spec.outputs()), whole));
  }
};

TEST_P(LowBit, Int4ErrsLessThanTheBestSingleTable) {
  // Sixteen Lloyd-Max levels leave 9.7% of a normal distribution, and 4.25 bits cannot leave under 5.2%.
  Random random(21);
  const Table weights = random.table(150, 1000);
  const Table rows = random.table(12, 1000);
  const auto linear = backend_->pack({.parts = {{matrix_of(weights)}}});
  const ProductErrors errors(multiply_rows(*backend_, *linear, rows, weights.rows), rows, weights);
  EXPECT_LT(errors.typical, 0.075);
  EXPECT_GT(errors.typical, 0.05);
}

TEST_P(LowBit, Int4GivesTheSameBitsInAnyBatch) {
  Random random(22);
  expect_the_same_bits_in_any_batch(
      {.parts = {{matrix_of(random.table(75, 100)), random.vector(75)}, {matrix_of(random.table(75, 100))}},
       .activation = Activation::silu,
       .gated = true});
}

// As in Linears.DoNotOverflow.
TEST_P(LowBit, Int4DoesNotOverflow) {
  Table rows = Random(23).table(72, 256);
  for (int row = 0; row < 40; ++row) rows[row][row] = row % 2 == 0 ? 1e3F : -1e3F;
  const auto linear = backend_->pack({.parts = {{matrix_of(rows)}}});
  EXPECT_LT(ProductErrors(multiply_rows(*backend_, *linear, rows, rows.rows), rows, rows).largest, 0.04);
}

TEST_P(LowBit, ASensitiveOrQuantisedLayerKeepsEightBits) {
  Random random(24);
  const Table weights = random.table(40, 256);
  const Table rows = random.table(8, 256);
  for (const bool sensitive : {true, false}) {
    LinearSpec spec{.parts = {{matrix_of(weights)}}, .sensitive = sensitive};
    spec.parts[0].weight.quantized = !sensitive;
    const auto linear = backend_->pack(spec);
    EXPECT_LT(ProductErrors(multiply_rows(*backend_, *linear, rows, weights.rows), rows, weights).typical, 0.02);
  }
}

// Each 32 inputs are whole numbers of a power of two, with 127 of it in each half. So they are rounded to themselves.
Table whole_number_rows(int count, int columns) {
  Table rows = Random(31).table(count, columns, 55);
  for (std::size_t at = 0; at < rows.values.size(); ++at) {
    const float whole = at % 16 == 5 ? 127 : std::clamp(std::round(rows.values[at]), -55.F, 55.F);
    rows.values[at] = std::ldexp(whole, static_cast<int>(at / kGridGroup % 3));
  }
  return rows;
}

TEST_P(LowBit, AGridIsMultipliedExactly) {
  for (const GridFormat format : kGridFormats) {
    const bool has_whole_blocks =
        format.scales == GridScales::two_level || format.scales == GridScales::two_level_with_minimum;
    const int columns = has_whole_blocks ? 512 : 352;
    const LinearSpec spec{.parts = {{grid_matrix(format, 83, columns, 32)}}};
    const auto linear = backend_->pack(spec);
    const Table rows = whole_number_rows(9, columns);
    for (const int chunk : {1, 9}) {
      const ProductErrors errors(multiply_rows(*backend_, *linear, rows, spec.outputs(), chunk), rows, values_of(spec));
      EXPECT_LT(errors.largest, 1e-6) << "codes " << static_cast<int>(format.codes) << ", scales "
                                      << static_cast<int>(format.scales);
    }
  }
}

// Equal inputs give the largest sums with the first two rows of weights.
TEST_P(LowBit, AGridDoesNotOverflow) {
  Table rows(3, 256);
  std::fill(rows[0], rows[1], 1.F);
  std::fill(rows[1], rows[2], -1.F);
  for (const GridFormat format : kGridFormats) {
    const LinearSpec spec{.parts = {{grid_matrix(format, 4, 256, 41)}}};
    const auto linear = backend_->pack(spec);
    EXPECT_LT(ProductErrors(multiply_rows(*backend_, *linear, rows, 4), rows, values_of(spec)).largest, 0.01);
  }
}

TEST_P(LowBit, AGridGivesTheSameBitsInAnyBatch) {
  for (const GridFormat format : kGridFormats) {
    expect_the_same_bits_in_any_batch(
        {.parts = {{grid_matrix(format, 40, 256, 33)}, {grid_matrix(format, 40, 256, 34)}},
         .activation = Activation::relu,
         .gated = true});
  }
}

TEST_P(LowBit, PartsMayHaveDifferentGrids) {
  const Table rows = whole_number_rows(4, 256);
  // The format can change only between pairs of panels. Elsewhere the layer is int8.
  for (const auto& [first_rows, most_error] : {std::pair(64, 1e-6), std::pair(40, 0.02)}) {
    const LinearSpec spec{.parts = {{grid_matrix(kGridFormats[5], first_rows, 256, 35)},
                                    {grid_matrix(kGridFormats[5], 32, 256, 36)},
                                    {grid_matrix(kGridFormats[7], 21, 256, 37)}}};
    const auto linear = backend_->pack(spec);
    EXPECT_LT(ProductErrors(multiply_rows(*backend_, *linear, rows, spec.outputs()), rows, values_of(spec)).largest,
              most_error);
  }
}

class LowBitOnHost : public BackendTest {};

TEST_P(LowBitOnHost, ALayerIsRestoredFromItsMemory) {
  const Table rows = Random(38).table(3, 256);
  for (const Matrix& matrix : {matrix_of(Random(39).table(40, 256)), grid_matrix(kGridFormats[5], 40, 256, 40)}) {
    const auto packed = backend_->pack({.parts = {{matrix}}});
    const auto restored = backend_->reserve(
        {.parts = {{{.rows = 40, .columns = 256, .quantized = matrix.quantized, .grid = matrix.grid}}}});
    ASSERT_EQ(restored->memory().size(), packed->memory().size());
    std::ranges::copy(packed->memory(), restored->memory().begin());
    EXPECT_TRUE(same_bits(multiply_rows(*backend_, *restored, rows, 40), multiply_rows(*backend_, *packed, rows, 40)));
  }
}

INSTANTIATE_TEST_SUITE_P(On, LowBit, ::testing::ValuesIn(int4_targets()), target_name);
INSTANTIATE_TEST_SUITE_P(On, LowBitOnHost, ::testing::ValuesIn(cpu_targets_at({execution::Precision::int4})),
                         target_name);

}  // namespace
}  // namespace quire::accel::suite
