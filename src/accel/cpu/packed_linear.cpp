#include "accel/cpu/packed_linear.h"

#include <algorithm>

namespace quire::accel::cpu {
namespace {

using execution::Precision;

// Rows that one thread takes through all the weights: enough that it computes for longer than they take to arrive,
// few enough that its inputs stay in its own cache.
constexpr int kMostRowsPerTask = 96;
constexpr int kFewestRowsPerThread = 36;
constexpr Bytes kWeightsPerTask = kMiB;
constexpr int kMostTasksPerThread = 16;
// How much of each plane a thread prefetches. All four planes together fit the second-level cache.
constexpr Bytes kMostPrefetchBytes = 64 * kKiB;

Bytes expansion_bytes_of(const WeightSection& section) {
  return section.precision == Precision::int4 ? kPlanes * expanded_plane_bytes(section.depth()) : 0;
}

// Each grid has its inputs rounded for it.
Bytes input_bytes_of(std::span<const WeightSection> sections) {
  return sections.size() * sections.front().input_bytes();
}

}  // namespace

// Prepared rows in scratch, and then a scale for each.
struct PackedLinear::Inputs {
  static Bytes bytes_for(Bytes row_bytes, int rows) { return round_up(rows * (row_bytes + sizeof(float)), 64); }

  std::byte* row(int index) const { return memory + index * row_bytes; }
  float* scales() const { return reinterpret_cast<float*>(row(rows)); }
  std::byte* of_section(std::size_t index, std::size_t sections) const {
    return memory + index * rows * row_bytes / sections;
  }

  std::byte* memory;
  Bytes row_bytes;
  int rows;
};

Bytes PackedLinear::bytes_for(const LinearSpec& spec, Precision precision) {
  Bytes bytes = 0;
  for (const WeightSection& section : sections_of(spec, precision)) bytes += section.bytes();
  return bytes;
}

Bytes PackedLinear::scratch_bytes_for(const LinearSpec& spec, Precision precision, int threads) {
  const std::vector<WeightSection> sections = sections_of(spec, precision);
  const Bytes inputs = Inputs::bytes_for(input_bytes_of(sections), kMostRowsPerTask + kFewestRowsPerThread);
  return threads * (inputs + expansion_bytes_of(sections.front()));
}

PackedLinear::PackedLinear(const LinearSpec& spec, Precision precision, WeightArena& arena)
    : norm_(spec.norm), input_columns_(spec.inputs() / spec.window), window_(spec.window), step_(spec.step) {
  const Bytes bytes = bytes_for(spec, precision);
  memory_ = {arena.take(bytes), bytes};
  const std::vector<WeightSection> sections = sections_of(spec, precision);
  std::byte* next = memory_.data();
  for (const WeightSection& section : sections) {
    sections_.emplace_back(spec, section, next);
    next += section.bytes();
    columns_ += section.columns();
  }
  on_grid_ = sections.front().grid.has_value();
  input_bytes_ = input_bytes_of(sections);
  expansion_bytes_ = expansion_bytes_of(sections.front());
}

void PackedLinear::pack(const LinearSpec& spec, Precision precision, Workers& workers) {
  const std::vector<WeightSection> sections = sections_of(spec, precision);
  for (std::size_t index = 0; index < sections.size(); ++index) sections_[index].pack(spec, sections[index], workers);
}

// The tasks among which the columns are split when there are few rows.
int PackedLinear::column_tasks(int threads) const {
  const Bytes rounds = std::clamp<Bytes>(memory_.size() / (kWeightsPerTask * threads), 1, kMostTasksPerThread);
  return std::min(columns_ / kPanelPair, threads * static_cast<int>(rounds));
}

PrefetchRange PackedLinear::start_of_task(int task, int tasks) const {
  int column = first_column(task, tasks);
  const int width = first_column(task + 1, tasks) - column;
  for (const PackedSection& section : sections_) {
    const PackedWeights& weights = section.weights();
    if (column >= weights.columns) {
      column -= weights.columns;
      continue;
    }
    const auto offset = [&](int at) { return at / (kPlanes * kPanelColumns) * section.panel_bytes(); };
    const Bytes end = std::min(offset(std::min(column + width, weights.columns)), offset(column) + kMostPrefetchBytes);
    return {.next = weights.planes + offset(column),
            .end = weights.planes + end,
            .streams = kPlanes,
            .stream_bytes = weights.plane_bytes};
  }
  return {};
}

void PackedLinear::prepare_row(const Workers& workers, HostRows input, int row, float* joined, const Inputs& inputs,
                               int slot) const {
  const int depth = first_weights().depth;
  const bool quantized = is_integer(first_weights().precision);
  if (!quantized) joined = reinterpret_cast<float*>(inputs.row(slot));
  const float* source = input[row * step_];
  if (!quantized || norm_ || window_ > 1 || input_columns_ != depth) {
    if (norm_) {
      workers.math.normalize(*norm_, source, joined);
    } else {
      for (int part = 0; part < window_; ++part) {
        std::copy_n(input[row * step_ + part], input_columns_, joined + part * input_columns_);
      }
    }
    std::fill(joined + window_ * input_columns_, joined + depth, 0.F);
    source = joined;
  }
  if (on_grid_) {
    for (std::size_t index = 0; index < sections_.size(); ++index) {
      auto* blocks = reinterpret_cast<InputBlock*>(inputs.of_section(index, sections_.size()));
      workers.kernels.quantize_groups(sections_[index].weights().grid, source, depth, blocks + slot, inputs.rows);
    }
  } else if (quantized) {
    inputs.scales()[slot] = workers.kernels.quantize_input(source, sections_.front().input_factors(), joined,
                                                           reinterpret_cast<std::int8_t*>(inputs.row(slot)), depth);
  }
}

// Columns [first, end) of the layer.
void PackedLinear::multiply(const Kernels& kernels, const Inputs& inputs, int first, int end, HostRows output,
                            std::byte* scratch) const {
  const auto multiply_section = on_grid_ ? kernels.multiply_on_grid : kernels.multiply;
  int offset = 0;
  for (std::size_t index = 0; index < sections_.size(); ++index) {
    const PackedWeights& weights = sections_[index].weights();
    const Product product{.weights = &weights,
                          .input = inputs.of_section(index, sections_.size()),
                          .input_scales = inputs.scales(),
                          .rows = inputs.rows,
                          .first_column = std::max(first - offset, 0),
                          .end_column = std::min(end - offset, weights.columns),
                          .output = {.data = output.data + offset, .stride = output.stride},
                          .stream_prefetch = best_stream_prefetch(),
                          .scratch = scratch};
    if (product.first_column < product.end_column) multiply_section(product);
    offset += weights.columns;
  }
}

void PackedLinear::apply(Workers& workers, HostRows input, int rows, HostRows output, const PackedLinear* next) const {
  if (rows >= kFewestRowsPerThread * workers.pool.size()) {
    split_rows(workers, input, rows, output);
  } else if (rows > 0) {
    split_columns(workers, input, rows, output, next);
  }
}

template <typename Source>
void PackedLinear::apply_alone(Workers& workers, int thread, HostRows input, int rows, const Source& source_of,
                               int share, int shares, HostRows output) const {
  const Bytes joined_bytes = first_weights().depth * sizeof(float);
  const Bytes scratch_bytes = expansion_bytes_ + joined_bytes + Inputs::bytes_for(input_bytes_, kMostRowsPerTask);
  std::byte* expansion = workers.own_scratch(thread, scratch_bytes);
  std::byte* joined = expansion + expansion_bytes_;
  const Inputs inputs{.memory = joined + joined_bytes, .row_bytes = input_bytes_, .rows = rows};
  for (int slot = 0; slot < rows; ++slot)
    prepare_row(workers, input, source_of(slot), reinterpret_cast<float*>(joined), inputs, slot);
  multiply(workers.kernels, inputs, first_column(share, shares), first_column(share + 1, shares), output, expansion);
}

void PackedLinear::split_rows(Workers& workers, HostRows input, int rows, HostRows output) const {
  const int tasks = round_up(divide_up(rows, kMostRowsPerTask), workers.pool.size());
  workers.pool.run(tasks, [&](int task, int thread) {
    const int first = task * rows / tasks;
    const int count = (task + 1) * rows / tasks - first;
    const auto source_of = [first](int index) { return first + index; };
    apply_alone(workers, thread, input, count, source_of, 0, 1, {.data = output[first], .stride = output.stride});
  });
}

void PackedLinear::apply_on_thread(Workers& workers, int thread, HostRows input, int rows, HostRows output) const {
  for (int first = 0; first < rows; first += kMostRowsPerTask) {
    const auto source_of = [first](int index) { return first + index; };
    apply_alone(workers, thread, input, std::min(kMostRowsPerTask, rows - first), source_of, 0, 1,
                {.data = output[first], .stride = output.stride});
  }
}

// With few rows, the threads share out the strips of columns too, and each prepares the rows for itself.
void PackedLinear::apply_refined(Workers& workers, HostRows input, int rows, HostRows output) const {
  if (on_grid_ || first_weights().precision != Precision::int8 || rows == 0)
    return apply(workers, input, rows, output, nullptr);
  static_assert(2 * kMostRefinedRows <= kMostRowsPerTask);
  constexpr int kStrip = kPlanes * kPanelColumns;
  const Kernels& kernels = workers.kernels;
  const int depth = first_weights().depth;
  const int passes = divide_up(rows, kMostRefinedRows);
  const int strips = divide_up(columns_, kStrip);
  const int shares = std::min(strips, divide_up(workers.pool.size(), passes));
  workers.pool.run(passes * shares, [&](int task, int thread) {
    const int first = task / shares * rows / passes;
    const int count = (task / shares + 1) * rows / passes - first;
    const Bytes rotated_bytes = depth * sizeof(float);
    std::byte* scratch = workers.own_scratch(thread, rotated_bytes + Inputs::bytes_for(input_bytes_, kMostRowsPerTask));
    auto* rotated = reinterpret_cast<float*>(scratch);
    const Inputs inputs{.memory = scratch + rotated_bytes, .row_bytes = input_bytes_, .rows = 2 * count};
    const auto codes = [&](int slot) { return reinterpret_cast<std::int8_t*>(inputs.row(slot)); };
    for (int slot = 0; slot < inputs.rows; slot += 2) {
      prepare_row(workers, input, first + slot / 2, rotated, inputs, slot);
      inputs.scales()[slot + 1] =
          kernels.quantize_remainder(rotated, codes(slot), inputs.scales()[slot], codes(slot + 1), depth);
    }
    const int share = task % shares;
    const Product product{.weights = &first_weights(),
                          .input = inputs.memory,
                          .input_scales = inputs.scales(),
                          .rows = inputs.rows,
                          .first_column = share * strips / shares * kStrip,
                          .end_column = std::min((share + 1) * strips / shares * kStrip, columns_),
                          .output = {.data = output[first], .stride = output.stride},
                          .stream_prefetch = best_stream_prefetch()};
    kernels.multiply_refined(product, kernels.multiply);
  });
}

// A thread takes a whole group where there are enough of them, so that each layer's weights are read once.
void PackedLinear::apply_grouped(Workers& workers, std::span<const RowGroup> groups, std::span<const int> sources,
                                 HostRows input, HostRows output) {
  constexpr int kLeastTasksPerThread = 2;
  const int count = static_cast<int>(groups.size());
  const int shares = divide_up(kLeastTasksPerThread * workers.pool.size(), count);
  workers.pool.run(count * shares, [&](int task, int thread) {
    const RowGroup& group = groups[task / shares];
    const int passes = divide_up(group.count, kMostRowsPerTask);
    for (int pass = 0; pass < passes; ++pass) {
      const int first = group.first + pass * group.count / passes;
      const int rows = group.first + (pass + 1) * group.count / passes - first;
      const auto source_of = [&](int index) { return sources.empty() ? first + index : sources[first + index]; };
      static_cast<const PackedLinear&>(*group.linear)
          .apply_alone(workers, thread, input, rows, source_of, task % shares, shares,
                       {.data = output[first], .stride = output.stride});
    }
  });
}

void PackedLinear::split_columns(Workers& workers, HostRows input, int rows, HostRows output,
                                 const PackedLinear* next) const {
  const int threads = workers.pool.size();
  const Inputs inputs{
      .memory = workers.shared_scratch(Inputs::bytes_for(input_bytes_, rows)), .row_bytes = input_bytes_, .rows = rows};
  const int preparers = std::min(threads, divide_up(rows, 2));
  workers.pool.run(preparers, [&](int task, int thread) {
    auto* joined = reinterpret_cast<float*>(workers.own_scratch(thread, first_weights().depth * sizeof(float)));
    for (int row = task * rows / preparers; row < (task + 1) * rows / preparers; ++row) {
      prepare_row(workers, input, row, joined, inputs, row);
    }
  });

  const int tasks = column_tasks(threads);
  workers.pool.run(tasks, [&](int task, int thread) {
    multiply(workers.kernels, inputs, first_column(task, tasks), first_column(task + 1, tasks), output,
             workers.own_scratch(thread, expansion_bytes_));
    if (next != nullptr) workers.pool.expect(thread, next->start_of_task(thread, next->column_tasks(threads)));
  });
}

}  // namespace quire::accel::cpu
