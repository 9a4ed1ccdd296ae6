#include "accel/cpu/packed_linear.h"

#include <algorithm>
#include <cstring>

#include "accel/cpu/balance.h"

namespace quire::accel::cpu {
namespace {

using execution::Precision;

// Rows that one thread takes through all the weights: enough that it computes for longer than they take to arrive,
// few enough that its inputs stay in its own cache.
constexpr int kMostRowsPerTask = 96;
constexpr int kFewestRowsPerThread = 36;
constexpr Bytes kWeightsPerTask = kMiB;
// How much of each plane a thread prefetches. All four planes together fit the second-level cache.
constexpr Bytes kMostPrefetchBytes = 64 * kKiB;

int weight_bytes(Precision precision) {
  if (precision == Precision::int8) return sizeof(std::int8_t);
  return precision == Precision::fp16 ? sizeof(std::uint16_t) : sizeof(float);
}
int input_bytes(Precision precision, int depth) {
  return precision == Precision::int8 ? coded_row_stride(depth) : 4 * depth;
}
int packed_depth(const LinearSpec& spec) { return round_up(spec.inputs(), kRotationRun); }
int packed_columns(const LinearSpec& spec) {
  return spec.gated ? 2 * round_up(spec.outputs(), kPanelColumns) : round_up(spec.outputs(), kPanelPair);
}

Bytes panel_bytes(const LinearSpec& spec, Precision precision) {
  return Bytes(kPanelColumns) * packed_depth(spec) * weight_bytes(precision);
}
Bytes plane_bytes(const LinearSpec& spec, Precision precision) {
  // An odd number of cache lines, so that the planes fall in different sets of the cache.
  constexpr Bytes kStaggerBytes = 9 * 64;
  return divide_up(packed_columns(spec), kPlanes * kPanelColumns) * panel_bytes(spec, precision) + kStaggerBytes;
}

// Fills `rows` [kPanelColumns][inputs] and `bias` with the outputs of one panel. Returns how many there are.
int read_panel(const LinearSpec& spec, int panel, float* rows, float* bias) {
  const std::span parts = spec.gated ? std::span(spec.parts).subspan(panel % 2, 1) : std::span(spec.parts);
  int wanted = (spec.gated ? panel / 2 : panel) * kPanelColumns;
  int filled = 0;
  for (const Projection& part : parts) {
    const int count = std::min(kPanelColumns - filled, part.weight.rows - wanted);
    if (count > 0) {
      part.weight.read(wanted, count, rows + filled * spec.inputs());
      if (!part.bias.empty()) std::copy_n(part.bias.begin() + wanted, count, bias + filled);
      filled += count;
    }
    wanted = std::max(0, wanted - part.weight.rows);
  }
  return filled;
}

// Puts one output's words of kBytes into its lane of a panel.
template <int kBytes>
void interleave(const void* words, int count, int lane, std::byte* panel) {
  for (int word = 0; word < count; ++word) {
    std::memcpy(panel + (word * kPanelColumns + lane) * kBytes, static_cast<const std::byte*>(words) + word * kBytes,
                kBytes);
  }
}

constexpr int kMostTasksPerThread = 16;

// The tasks among which a layer's columns are split when it has few rows.
class ColumnShares {
 public:
  ColumnShares(const PackedWeights& weights, int threads)
      : weights_(weights), column_bytes_(Bytes(weights.depth) * weight_bytes(weights.precision)) {
    const Bytes rounds =
        std::clamp<Bytes>(weights.columns * column_bytes_ / (kWeightsPerTask * threads), 1, kMostTasksPerThread);
    tasks_ = std::min(weights.columns / kPanelPair, threads * static_cast<int>(rounds));
  }

  int tasks() const { return tasks_; }
  int first_column(int task) const { return task * (weights_.columns / kPanelPair) / tasks_ * kPanelPair; }

  PrefetchRange start_of(int task) const {
    if (task >= tasks_) return {};
    const auto offset = [&](int column) { return column / (kPlanes * kPanelColumns) * kPanelColumns * column_bytes_; };
    const Bytes first = offset(first_column(task));
    const Bytes end = std::min(offset(first_column(task + 1)), first + kMostPrefetchBytes);
    return {.next = weights_.planes + first,
            .end = weights_.planes + end,
            .streams = kPlanes,
            .stream_bytes = weights_.plane_bytes};
  }

 private:
  const PackedWeights& weights_;
  Bytes column_bytes_;
  int tasks_;
};

}  // namespace

// Prepared rows in scratch: [rows][depth] of codes or floats, then a scale for each.
class PackedLinear::Inputs {
 public:
  static Bytes bytes_for(Precision precision, int depth, int rows) {
    return round_up(Bytes(rows) * (input_bytes(precision, depth) + sizeof(float)), 64);
  }

  Inputs(const PackedWeights& weights, std::byte* memory, int rows)
      : weights_(weights), memory_(memory), rows_(rows), row_bytes_(input_bytes(weights.precision, weights.depth)) {}

  std::byte* row(int index) const { return memory_ + index * row_bytes_; }
  float* scales() const { return reinterpret_cast<float*>(row(rows_)); }
  Product product(int first_column, int end_column, HostRows output) const {
    return {.weights = &weights_,
            .input = memory_,
            .input_scales = scales(),
            .rows = rows_,
            .first_column = first_column,
            .end_column = end_column,
            .output = output,
            .prefetch_always = streams_need_prefetch()};
  }

 private:
  const PackedWeights& weights_;
  std::byte* memory_;
  int rows_;
  std::ptrdiff_t row_bytes_;
};

Bytes PackedLinear::bytes_for(const LinearSpec& spec, Precision precision) {
  return kPlanes * plane_bytes(spec, precision) + sizeof(float) * (3 * packed_columns(spec) + packed_depth(spec));
}

Bytes PackedLinear::scratch_bytes_for(const LinearSpec& spec, Precision precision, int threads) {
  return threads * Inputs::bytes_for(precision, packed_depth(spec), kMostRowsPerTask + kFewestRowsPerThread);
}

PackedLinear::PackedLinear(const LinearSpec& spec, Precision precision, Workers& workers, WeightArena& arena)
    : norm_(spec.norm), input_columns_(spec.inputs() / spec.window), window_(spec.window), step_(spec.step) {
  const int depth = packed_depth(spec);
  const int columns = packed_columns(spec);
  std::byte* memory = arena.take(bytes_for(spec, precision));
  auto* bias = reinterpret_cast<float*>(memory);
  float* scales = bias + columns;
  auto* sums = reinterpret_cast<std::int32_t*>(scales + columns);
  auto* input_factors = reinterpret_cast<float*>(sums + columns);
  auto* planes = reinterpret_cast<std::byte*>(input_factors + depth);
  weights_ = {.precision = precision,
              .depth = depth,
              .columns = columns,
              .planes = planes,
              .plane_bytes = static_cast<std::ptrdiff_t>(plane_bytes(spec, precision)),
              .bias = bias,
              .scales = scales,
              .sums = sums,
              .activation = spec.activation,
              .gated = spec.gated,
              .residual = spec.residual};
  const std::vector<float> factors = channel_factors(spec, depth, workers.math);
  std::ranges::transform(factors, input_factors, [](float factor) { return 1 / factor; });
  input_factors_ = input_factors;

  const int panel_count = columns / kPanelColumns;
  // Threads work far apart, so that each faults in its own huge pages.
  const int tasks = std::min(panel_count, workers.pool.size());
  workers.pool.run(tasks, [&](int task, int thread) {
    auto* row = reinterpret_cast<float*>(workers.own_scratch(thread, (kPanelColumns + 2) * sizeof(float) * depth));
    float* encoded = row + depth;
    float* source = encoded + depth;
    for (int panel = task * panel_count / tasks; panel < (task + 1) * panel_count / tasks; ++panel) {
      const int first = panel * kPanelColumns;
      std::byte* packed =
          planes + panel % kPlanes * weights_.plane_bytes + panel / kPlanes * panel_bytes(spec, precision);
      const int lanes = read_panel(spec, panel, source, bias + first);
      for (int lane = 0; lane < lanes; ++lane) {
        std::copy_n(source + lane * spec.inputs(), spec.inputs(), row);
        std::fill(row + spec.inputs(), row + depth, 0.F);
        if (precision == Precision::int8) {
          scales[first + lane] = workers.kernels.quantize_weights(
              row, factors.data(), row, reinterpret_cast<std::int8_t*>(encoded), depth, sums + first + lane);
          interleave<4>(encoded, depth / 4, lane, packed);
        } else if (precision == Precision::fp16) {
          workers.kernels.narrow_to_halves(row, reinterpret_cast<std::uint16_t*>(encoded), depth);
          interleave<2>(encoded, depth, lane, packed);
        } else {
          interleave<4>(row, depth, lane, packed);
        }
      }
    }
  });
}

void PackedLinear::prepare_row(const Workers& workers, HostRows input, int row, float* joined, const Inputs& inputs,
                               int slot) const {
  const bool quantized = weights_.precision == Precision::int8;
  if (!quantized) joined = reinterpret_cast<float*>(inputs.row(slot));
  const float* source = input[row * step_];
  if (!quantized || norm_ || window_ > 1 || input_columns_ != weights_.depth) {
    if (norm_) {
      workers.math.normalize(*norm_, source, joined);
    } else {
      for (int part = 0; part < window_; ++part) {
        std::copy_n(input[row * step_ + part], input_columns_, joined + part * input_columns_);
      }
    }
    std::fill(joined + window_ * input_columns_, joined + weights_.depth, 0.F);
    source = joined;
  }
  if (quantized) {
    inputs.scales()[slot] = workers.kernels.quantize_input(
        source, input_factors_, joined, reinterpret_cast<std::int8_t*>(inputs.row(slot)), weights_.depth);
  }
}

void PackedLinear::apply(Workers& workers, HostRows input, int rows, HostRows output, const PackedLinear* next) const {
  if (rows >= kFewestRowsPerThread * workers.pool.size()) {
    split_rows(workers, input, rows, output);
  } else if (rows > 0) {
    split_columns(workers, input, rows, output, next);
  }
}

void PackedLinear::split_rows(Workers& workers, HostRows input, int rows, HostRows output) const {
  const int tasks = round_up(divide_up(rows, kMostRowsPerTask), workers.pool.size());
  const Bytes joined_bytes = weights_.depth * sizeof(float);
  const Bytes scratch_bytes = joined_bytes + Inputs::bytes_for(weights_.precision, weights_.depth, kMostRowsPerTask);
  workers.pool.run(tasks, [&](int task, int thread) {
    const int first = task * rows / tasks;
    const int count = (task + 1) * rows / tasks - first;
    std::byte* scratch = workers.own_scratch(thread, scratch_bytes);
    const Inputs inputs(weights_, scratch + joined_bytes, count);
    for (int slot = 0; slot < count; ++slot) {
      prepare_row(workers, input, first + slot, reinterpret_cast<float*>(scratch), inputs, slot);
    }
    workers.kernels.multiply(inputs.product(0, weights_.columns, {output[first], output.stride}));
  });
}

void PackedLinear::split_columns(Workers& workers, HostRows input, int rows, HostRows output,
                                 const PackedLinear* next) const {
  const int threads = workers.pool.size();
  const Inputs inputs(weights_, workers.shared_scratch(Inputs::bytes_for(weights_.precision, weights_.depth, rows)),
                      rows);
  const int preparers = std::min(threads, divide_up(rows, 2));
  workers.pool.run(preparers, [&](int task, int thread) {
    auto* joined = reinterpret_cast<float*>(workers.own_scratch(thread, weights_.depth * sizeof(float)));
    for (int row = task * rows / preparers; row < (task + 1) * rows / preparers; ++row) {
      prepare_row(workers, input, row, joined, inputs, row);
    }
  });

  const ColumnShares shares(weights_, threads);
  workers.pool.run(shares.tasks(), [&](int task, int thread) {
    workers.kernels.multiply(inputs.product(shares.first_column(task), shares.first_column(task + 1), output));
    if (next != nullptr) workers.pool.expect(thread, ColumnShares(next->weights_, threads).start_of(thread));
  });
}

}  // namespace quire::accel::cpu
