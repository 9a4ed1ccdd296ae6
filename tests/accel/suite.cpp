#include "accel/suite.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <map>

#include "support/files.h"

namespace quire::accel::suite {
namespace {

using execution::Precision;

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

std::vector<Target> with_boards(std::vector<Target> targets,
                                [[maybe_unused]] std::initializer_list<const char*> names) {
#ifdef QUIRE_HAS_BOARD
  for (const char* name : names) targets.push_back(board_target(name));
#endif
  return targets;
}

// Closes the backends before the drivers' exit handlers run.
class OpenBackends : public ::testing::Environment {
 public:
  void TearDown() override { by_name.clear(); }

  std::map<std::string, std::unique_ptr<Backend>> by_name;
  testing::TemporaryFolder locks;
};

OpenBackends& open_backends = *static_cast<OpenBackends*>(::testing::AddGlobalTestEnvironment(new OpenBackends));

}  // namespace

std::vector<Target> cpu_targets_at(std::initializer_list<Precision> precisions) {
  std::vector<Target> targets;
  for (const Isa isa : supported_isas()) {
    for (const Precision precision : precisions) {
      targets.push_back({fmt::format("{}_{}", name_of(isa), name_of(precision)), {.precision = precision, .isa = isa}});
    }
  }
  return targets;
}

std::vector<Target> all_targets() {
  return with_boards(
      cpu_targets_at({Precision::fp32, Precision::fp16, Precision::int8}),
      {"board", "board_texel", "board_baseline", "board_int8", "board_int8_texel", "board_int8_baseline"});
}

std::vector<Target> float_targets() { return cpu_targets_at({Precision::fp32}); }

std::vector<Target> int4_targets() {
  return with_boards(cpu_targets_at({Precision::int4}), {"board_int4", "board_int4_texel", "board_int4_baseline"});
}

std::vector<Target> attention_targets() {
  return with_boards(float_targets(), {"board", "board_plain", "board_cross", "board_cross_texel", "board_device",
                                       "board_device_baseline"});
}

std::vector<Target> half_targets() {
  return with_boards({cpu_targets_at({Precision::fp16}).back()}, {"board", "board_texel"});
}

Target board_target(const std::string& name) {
  const auto has = [&](const char* word) { return name.find(word) != std::string::npos; };
  const char* device = std::getenv("QUIRE_TEST_BOARD_DEVICE");
  return {name,
          {.kind = BackendKind::board,
           .precision = has("int8")   ? Precision::int8
                        : has("int4") ? Precision::int4
                                      : Precision::fp16,
           .board = {.lock = open_backends.locks.path() / name,
                     .device = device != nullptr ? std::optional(std::stoi(device)) : std::nullopt,
                     .debug = std::getenv("QUIRE_TEST_WITHOUT_VALIDATION") == nullptr,
                     .shaders = has("texel")      ? BoardShaders::texel
                                : has("baseline") ? BoardShaders::baseline
                                                  : BoardShaders::shared,
                     .attention = has("device") ? BoardAttention::device : BoardAttention::host,
                     .cross_attention_mask = has("cross") ? 0b11U : 0,
                     .separate_qkv = has("separate"),
                     .plain_attention = has("plain")}}};
}

Backend& backend_of(const Target& target, int threads) {
  // A store belongs to its device, where the host's threads do none of the work.
  if (target.options.board.attention == BoardAttention::device) threads = 2;
  std::unique_ptr<Backend>& backend = open_backends.by_name[fmt::format("{} {}", target.name, threads)];
  if (!backend) {
    BackendOptions options = target.options;
    options.threads = threads;
    options.board.lock += std::to_string(threads);
    backend = make_backend(options);
  }
  return *backend;
}

Backend* BackendTest::portable_twin() {
  const Precision precision = GetParam().options.precision;
  return &backend_of({fmt::format("portable_{}", name_of(precision)), {.precision = precision, .isa = Isa::portable}},
                     1);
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

Matrix matrix_of(Table table) {
  const auto kept = std::make_shared<Table>(std::move(table));
  return {kept->rows, kept->columns,
          [kept](int first, int count, float* out) { std::copy((*kept)[first], (*kept)[first + count], out); }};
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
