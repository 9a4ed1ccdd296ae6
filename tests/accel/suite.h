#pragma once

#include <gtest/gtest.h>

#include <memory>
#include <ostream>
#include <random>
#include <string>
#include <vector>

#include "accel/backend.h"

// One suite for every backend: what it runs on, and how rows get in and out.
namespace quire::accel::suite {

struct Target {
  std::string name;
  BackendOptions options;
};

inline std::ostream& operator<<(std::ostream& out, const Target& target) { return out << target.name; }
inline std::string target_name(const ::testing::TestParamInfo<Target>& info) { return info.param.name; }

// Each instruction set at each of these.
std::vector<Target> cpu_targets_at(std::initializer_list<execution::Precision> precisions);
// Each instruction set at each precision, and the board.
std::vector<Target> all_targets();
// For routines that no precision changes.
std::vector<Target> float_targets();
// Each instruction set at int4, and the board.
std::vector<Target> int4_targets();
// The float ones, and each way in which the board attends to the paged pool.
std::vector<Target> attention_targets();
// Each backend once, in fp16, for what takes long.
std::vector<Target> half_targets();

// The words int8, int4, device, separate, plain, cross, texel and baseline in the name each turn on their option. It is
// under the validation layer, unless QUIRE_TEST_WITHOUT_VALIDATION is set. QUIRE_TEST_BOARD_DEVICE is --board-device.
Target board_target(const std::string& name);

// Kept until the tests end, since a device takes long to open.
Backend& backend_of(const Target& target, int threads);

class BackendTest : public ::testing::TestWithParam<Target> {
 protected:
  static Backend* with_threads(int threads) { return &backend_of(GetParam(), threads); }
  static Backend* portable_twin();
  static bool is_int8() { return GetParam().options.precision == execution::Precision::int8; }

  Backend* backend_ = with_threads(2);
};

template <typename Number>
struct Grid {
  Grid(int row_count, int column_count)
      : rows(row_count), columns(column_count), values(static_cast<std::size_t>(rows) * columns) {}

  Number* operator[](int row) { return values.data() + static_cast<std::ptrdiff_t>(row) * columns; }
  const Number* operator[](int row) const { return values.data() + static_cast<std::ptrdiff_t>(row) * columns; }

  int rows;
  int columns;
  std::vector<Number> values;
};
using Table = Grid<float>;
using Exact = Grid<double>;

// The same numbers on every platform, which the standard distributions do not promise.
class Random {
 public:
  explicit Random(unsigned seed) : engine_(seed) {}

  float uniform() { return static_cast<float>(engine_() >> 8) / (1 << 23) - 1; }
  std::vector<float> vector(int count, float centre = 0, float spread = 1);
  Table table(int rows, int columns, float spread = 1);

 private:
  std::mt19937 engine_;
};

Matrix matrix_of(Table table);
Table slice(const Table& table, int first, int count);
std::unique_ptr<Buffer> upload(Backend& backend, const Table& table);
Table download(Backend& backend, Buffer& buffer);
inline Rows all_rows(Buffer& buffer) { return {&buffer, 0, buffer.rows()}; }

// Infinite when a value is not a number.
double largest_error(const Table& actual, const Exact& expected);
double largest_error(const Table& actual, const Table& expected);
::testing::AssertionResult same_bits(const Table& actual, const Table& expected);

}  // namespace quire::accel::suite
