#include "accel/suite.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace quire::accel::suite {
namespace {

using execution::Precision;

std::vector<Target> targets_at(std::initializer_list<Precision> precisions) {
  std::vector<Target> targets;
  for (const Isa isa : supported_isas()) {
    for (const Precision precision : precisions) {
      targets.push_back({fmt::format("{}_{}", name_of(isa), name_of(precision)), {.precision = precision, .isa = isa}});
    }
  }
  return targets;
}

template <typename Number>
double largest_difference(const Table& actual, const Grid<Number>& expected) {
  if (actual.rows != expected.rows || actual.columns != expected.columns) return INFINITY;
  double largest = 0;
  for (std::size_t at = 0; at < actual.values.size(); ++at) {
    const double error = std::abs(static_cast<double>(actual.values[at]) - expected.values[at]);
    largest = std::isnan(error) ? INFINITY : std::max(largest, error);
  }
  return largest;
}

}  // namespace

std::vector<Target> all_targets() { return targets_at({Precision::fp32, Precision::fp16, Precision::int8}); }

std::vector<Target> float_targets() { return targets_at({Precision::fp32}); }

std::vector<Target> half_targets() { return {targets_at({Precision::fp16}).back()}; }

std::unique_ptr<Backend> BackendTest::with_threads(int threads) {
  BackendOptions options = GetParam().options;
  options.threads = threads;
  return make_backend(options);
}

std::unique_ptr<Backend> BackendTest::portable_twin() {
  return make_backend({.precision = GetParam().options.precision, .threads = 1, .isa = Isa::portable});
}

std::vector<float> Random::vector(int count, float centre, float spread) {
  std::vector<float> values(count);
  for (float& value : values) value = centre + spread * uniform();
  return values;
}

Table Random::table(int rows, int columns, float spread) {
  Table table(rows, columns);
  table.values = vector(rows * columns, 0, spread);
  return table;
}

Table slice(const Table& table, int first, int count) {
  Table part(count, table.columns);
  std::copy(table[first], table[first + count], part[0]);
  return part;
}

std::unique_ptr<Buffer> upload(Backend& backend, const Table& table) {
  auto buffer = backend.allocate(table.rows, table.columns);
  const HostRows rows = backend.write(all_rows(*buffer));
  for (int row = 0; row < table.rows; ++row) std::copy_n(table[row], table.columns, rows[row]);
  return buffer;
}

Table download(Backend& backend, Buffer& buffer) {
  Table table(buffer.rows(), buffer.columns());
  const HostRows rows = backend.read(all_rows(buffer));
  for (int row = 0; row < table.rows; ++row) std::copy_n(rows[row], table.columns, table[row]);
  return table;
}

double largest_error(const Table& actual, const Exact& expected) { return largest_difference(actual, expected); }

double largest_error(const Table& actual, const Table& expected) { return largest_difference(actual, expected); }

::testing::AssertionResult same_bits(const Table& actual, const Table& expected) {
  if (actual.values.size() != expected.values.size()) return ::testing::AssertionFailure() << "the sizes differ";
  for (std::size_t at = 0; at < actual.values.size(); ++at) {
    const float value = actual.values[at];
    if (std::isnan(value) || std::bit_cast<std::uint32_t>(value) != std::bit_cast<std::uint32_t>(expected.values[at])) {
      return ::testing::AssertionFailure() << fmt::format("row {}, column {} is {} and not {}", at / actual.columns,
                                                          at % actual.columns, value, expected.values[at]);
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace quire::accel::suite
